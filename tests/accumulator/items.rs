//! A framed batch knows its items: listing, splitting and runs.

use std::io::Write;

use batchwright::accumulator::framed::{
    Envelope, Frame, Framing, LengthPrefixed, Lines, Room, Verbatim,
};
use batchwright::accumulator::{Accumulator, Refusal};
use batchwright::{Error, ErrorKind};

use crate::framed_rig::{Sink, limits};
use crate::rig::{MIB, PATIENCE, assert_error};

on_all!([
    a_batch_lists_its_items,
    pieces_have_their_own_headers_and_results,
    a_framing_that_keeps_no_items_has_every_byte,
    a_run_stops_at_a_limit_or_a_refusal,
]);

/// `COUNT[(a),(b)]`, with `!` written as `bang`.
struct Listed;

impl Framing for Listed {
    const SEPARATOR: &[u8] = b",";
    const KEEPS_ITEMS: bool = true;

    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        frame.omits_item = item == b"!";
        frame
            .before
            .extend(if frame.omits_item { &b"bang"[..] } else { b"(" });
        frame.after.extend((!frame.omits_item).then_some(b')'));
        Ok(())
    }

    fn room(&self, _: &str) -> Room {
        Room {
            header: 4,
            trailer: 1,
        }
    }

    fn wrap(&self, batch: &mut Envelope<'_>) {
        write!(batch.header, "{}[", batch.item_count).unwrap();
        batch.trailer.push(b']');
    }
}

fn a_batch_lists_its_items<A: Accumulator>() {
    fn check<A: Accumulator>(framing: impl Framing) {
        let (mut sink, long) = (Sink::<_, A>::new(framing), "x".repeat(255));
        let items = ["", "one", &long, "),(", ""];
        sink.put(&items);
        let mut batch = sink.flushed().remove(0);
        assert!(batch.items().eq(items.map(str::as_bytes)));
        batch.bytes();
        assert!(batch.items().eq(items.map(str::as_bytes)));
        let odd = batch.split_off(|index| index % 2 == 1).unwrap();
        assert!(odd.items().eq([b"one", b"),("]));
        assert!(batch.items().eq(["", &long, ""].map(str::as_bytes)));
    }
    check::<A>(Lines);
    check::<A>(Listed);
    use LengthPrefixed::*;
    [U8, U16Be, U16Le, U32Be, U32Le, Varint]
        .into_iter()
        .for_each(check::<A>);
}

fn pieces_have_their_own_headers_and_results<A: Accumulator>() {
    let mut sink = Sink::<_, A, usize>::new(Listed);
    let deliveries =
        ["a", "!", "c", "d", "e"].map(|it| sink.writer.try_append(it).unwrap().delivery());
    let flush = sink.batcher.flush();
    let mut batch = sink.ready().remove(0);
    assert!(batch.split_off(|_| true).is_none() && batch.split_off(|_| false).is_none());
    let whole = batch.bytes();
    let mut moved = batch.split_off(|index| index != 2).unwrap();
    let mut refused = moved.split_off(|index| index == 2).unwrap();
    assert_eq!(
        [whole, batch.bytes(), moved.bytes(), refused.bytes()],
        [
            "5[(a),bang,(c),(d),(e)]",
            "1[(c)]",
            "3[(a),bang,(e)]",
            "1[(d)]"
        ]
    );
    assert!(moved.items().eq(["a", "bang", "e"].map(str::as_bytes)));

    let error = Error::new(ErrorKind::Sink, "no");
    moved.complete_each(|index| 10 + index);
    refused.fail(error.clone());
    assert!(deliveries[2].try_result().is_none());
    batch.complete(7);
    flush.wait(PATIENCE).unwrap();
    assert_eq!(
        deliveries.map(|it| it.wait()),
        [Ok(10), Ok(11), Ok(7), Err(error), Ok(12)]
    );
    let stats = sink.batcher.stats();
    assert_eq!(
        (
            stats.batches,
            stats.splits,
            stats.delivered_items,
            stats.failed_items
        ),
        (3, 2, 4, 1)
    );
    assert_eq!(sink.batcher.pool().stats().in_use, 0);
}

fn a_framing_that_keeps_no_items_has_every_byte<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Verbatim, limits(1000, u32::MAX), MIB);
    sink.put(&["ab"; 500]);
    sink.put(&["\n"]);
    assert_eq!(sink.rest(), ["ab".repeat(500), "\n".into()]);
}

fn a_run_stops_at_a_limit_or_a_refusal<A: Accumulator>() {
    let mut sink = Sink::<_, A, usize>::with(Lines, limits(40 << 10, 300), 8 * MIB);
    let mut items =
        Vec::from_iter((0..2000).map(|number| format!("{number:0width$}", width = number / 5)));
    items.insert(700, "x".repeat(30 << 10));
    let (mut rest, mut deliveries, mut calls) = (&items[..], Vec::new(), 0);
    while !rest.is_empty() {
        let appended = sink.writer.append_run(rest, PATIENCE).unwrap();
        deliveries.extend(appended.deliveries());
        (rest, calls) = (&rest[appended.count()..], calls + 1);
    }
    assert!(calls < 100, "{calls}");
    let mut seen = Vec::new();
    for mut batch in sink.flushed() {
        assert!(batch.item_count() <= 300 && batch.bytes().len() <= 40 << 10);
        let first = seen.len();
        seen.extend(
            batch
                .items()
                .map(|item| String::from_utf8(item.into()).unwrap()),
        );
        batch.complete_each(|index| first + index);
    }
    assert!(seen == items);
    assert!(
        deliveries
            .into_iter()
            .map(|it| it.wait().unwrap())
            .eq(0..items.len())
    );

    let bad = ["a", "b", "c\n", "d"];
    let appended = futures_executor::block_on(sink.writer.append_run_async(&bad, PATIENCE));
    assert_eq!(appended.unwrap().count(), 2);
    assert_error(
        sink.writer.try_append_run(&bad[2..]),
        ErrorKind::InvalidRecord,
        "newline",
    );
    assert_error(
        sink.writer.try_append_run(&bad[4..]),
        ErrorKind::InvalidRecord,
        "at least one item",
    );
    assert_eq!(sink.rest(), ["a\nb\n"]);
}
