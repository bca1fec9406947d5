//! Items in a framing, over every design.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use batchwright::accumulator::framed::{
    Batch, Batcher, Envelope, Frame, Framing, LengthPrefixed, Lines, Room,
};
use batchwright::accumulator::{Accumulator, Refusal, Scratch};
use batchwright::pool::BufferPool;
use batchwright::{Error, ErrorKind};
use bytes::BufMut;

use crate::framed_rig::{Sink, limits};
use crate::rig::{MIB, PATIENCE, assert_error};

on_all!([
    a_batch_is_its_items_in_their_frames,
    each_prefix_counts_to_its_limit_and_no_further,
    an_item_with_the_delimiter_is_refused_whole,
    a_batch_is_ready_with_its_last_item,
    header_and_trailer_count_towards_the_size,
    limits_that_no_item_can_meet_are_named,
    each_item_gets_its_own_result,
    a_batch_with_no_result_fails_its_items,
    errors_are_in_the_embedders_words,
    a_serialiser_that_goes_wrong_appends_nothing,
    a_stalled_serialiser_holds_up_nobody,
    serialising_allocates_nothing,
    a_panic_in_wrap_leaves_the_batch_whole,
    async_appends_wait_for_memory,
    threads_keep_their_order_and_the_limits,
]);

/// `STREAM=COUNT["a","b"]`, with quotes doubled. It panics over a batch of 13.
struct Quoted;

impl Framing for Quoted {
    const SEPARATOR: &[u8] = b",";

    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        frame.before.push(b'"');
        if item.contains(&b'"') {
            frame.omits_item = true;
            frame
                .before
                .extend(str::from_utf8(item)?.replace('"', "\"\"").bytes());
        }
        frame.after.push(b'"');
        Ok(())
    }

    fn room(&self, stream: &str) -> Room {
        let header = stream.len() + 4;
        Room { header, trailer: 1 }
    }

    fn wrap(&self, batch: &mut Envelope<'_>) {
        assert_ne!(batch.item_count, 13);
        write!(batch.header, "{}={}[", batch.stream, batch.item_count).unwrap();
        batch.trailer.push(b']');
    }
}

fn a_batch_is_its_items_in_their_frames<A: Accumulator>() {
    let mut lines = Sink::<_, A>::new(Lines);
    let long = "x".repeat(9000);
    lines.put(&["one", "", &long, "two\r"]);
    assert_eq!(lines.rest(), [format!("one\n\n{long}\ntwo\r\n")]);

    let mut quoted = Sink::<_, A>::new(Quoted);
    quoted.put(&["a", "say \"b\"", "c"]);
    quoted.batcher.writer("").unwrap().try_append("d").unwrap();
    assert_eq!(
        quoted.rest(),
        [r#"user:events=3["a","say ""b""","c"]"#, r#"=1["d"]"#]
    );
}

fn each_prefix_counts_to_its_limit_and_no_further<A: Accumulator>() {
    for (framing, len, prefix, is_longest) in [
        (LengthPrefixed::U8, 255, &[255][..], true),
        (LengthPrefixed::U16Be, 258, &[1, 2], false),
        (LengthPrefixed::U16Be, 65_535, &[255, 255], true),
        (LengthPrefixed::U16Le, 258, &[2, 1], false),
        (LengthPrefixed::U16Le, 65_535, &[255, 255], true),
        (LengthPrefixed::U32Be, 66_051, &[0, 1, 2, 3], false),
        (LengthPrefixed::U32Le, 66_051, &[3, 2, 1, 0], false),
        (LengthPrefixed::Varint, 0, &[0], false),
        (LengthPrefixed::Varint, 300, &[0xac, 2], false),
        (LengthPrefixed::Varint, 16_384, &[0x80, 0x80, 1], false),
    ] {
        let (mut sink, item) = (Sink::<_, A>::new(framing), vec![b'\n'; len + 1]);
        sink.writer.try_append(&item[1..]).unwrap();
        if is_longest {
            let cause = format!("prefix counts to {len}");
            assert_error(
                sink.writer.try_append(&item),
                ErrorKind::InvalidRecord,
                &cause,
            );
        }
        assert!(
            sink.rest() == [[prefix, &item[1..]].concat()],
            "{framing:?}"
        );
    }
}

fn an_item_with_the_delimiter_is_refused_whole<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Lines);
    sink.put(&["before"]);
    assert_error(
        sink.writer.try_append("a\nb"),
        ErrorKind::InvalidRecord,
        "newline at byte 1",
    );
    let pretty = sink
        .writer
        .try_append_with(|out| serde_json::to_writer_pretty(out, &[1]));
    assert_error(pretty, ErrorKind::InvalidRecord, "newline");
    sink.put(&["after"]);
    assert_eq!(sink.rest(), ["before\nafter\n"]);
}

fn a_batch_is_ready_with_its_last_item<A: Accumulator>() {
    // The long item is claimed in another way than the short one.
    for (most, item) in [(1, "x".into()), (3, "x".into()), (3, "x".repeat(8200))] {
        let mut sink = Sink::<_, A>::with(Lines, limits(MIB, most), 8 * MIB);
        // So that the buffers have grown to hold three.
        sink.put(&[&*item; 6]);
        sink.flushed();
        for count in 1..=9 {
            let is_last = count % most == 0;
            assert_eq!(
                sink.writer.try_append(&item).unwrap().filled_batch(),
                is_last
            );
            let counts = Vec::from_iter(sink.ready().iter().map(Batch::item_count));
            assert_eq!(counts, Vec::from_iter(is_last.then_some(most)));
        }
    }
}

fn header_and_trailer_count_towards_the_size<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Quoted, limits(200, u32::MAX), MIB);
    // Room for 16 bytes, two quotes and the separator.
    let largest = "x".repeat(200 - 16 - 3);
    let refused = sink.writer.try_append(format!("{largest}x"));
    assert_error(
        refused,
        ErrorKind::RecordTooLarge,
        "201 bytes in a batch, which is more than batch_bytes (200",
    );
    sink.put(&[&largest]);
    sink.put(&["twelve bytes"; 100]);
    let sizes = Vec::from_iter(sink.rest().iter().map(|bytes| bytes.len()));
    assert!(
        sizes[..9].iter().all(|size| (190..=200).contains(size)),
        "{sizes:?}"
    );
}

fn limits_that_no_item_can_meet_are_named<A: Accumulator>() {
    for (limits, cause) in [
        (limits(MIB, 0), "batch_items is 0"),
        (limits(6, 9), "5 for its header"),
    ] {
        let (batcher, _drainer) = Batcher::<_>::over::<A>(Quoted, limits, BufferPool::new(MIB));
        assert_error(batcher.writer("s"), ErrorKind::Config, cause);
    }
}

fn each_item_gets_its_own_result<A: Accumulator>() {
    let mut sink = Sink::<_, A, Result<usize, String>>::new(Lines);
    let [first, mut second, third, fourth] =
        ["a", "b", "c", "d"].map(|item| sink.writer.try_append(item).unwrap().delivery());
    let (tell, told) = std::sync::mpsc::channel();
    third.on_result(move |result| tell.send(result).unwrap());
    assert_eq!(
        (first.try_result(), second.wait_timeout(Duration::ZERO)),
        (None, None)
    );
    assert_eq!(sink.batcher.queued_items(), 4);

    let flush = sink.batcher.flush();
    let outcome = |index| {
        if index == 1 {
            Err("no".into())
        } else {
            Ok(index)
        }
    };
    sink.ready().remove(0).complete_each(outcome);
    flush.wait(Duration::ZERO).unwrap();
    assert_eq!(first.wait(), Ok(Ok(0)));
    assert_eq!(second.try_result(), Some(Ok(Err("no".into()))));
    assert_eq!(told.try_recv(), Ok(Ok(Ok(2))));
    assert_eq!(futures_executor::block_on(fourth), Ok(Ok(3)));
    assert_eq!(
        (
            sink.batcher.queued_items(),
            sink.batcher.pool().stats().in_use
        ),
        (0, 0)
    );
}

fn a_batch_with_no_result_fails_its_items<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Lines, limits(MIB, 1), 8 * MIB);
    let deliveries = [(); 4].map(|()| sink.writer.try_append("x").unwrap().delivery());
    let [failed, dropped, mut sent, unjudged] = sink.ready().try_into().unwrap();
    failed.fail(Error::new(ErrorKind::Unreachable, "no"));
    sent.bytes();
    drop((dropped, sent));
    catch_unwind(AssertUnwindSafe(|| unjudged.complete_each(|_| panic!()))).unwrap_err();
    let errors = deliveries.map(|delivery| delivery.wait().unwrap_err());
    let abandoned = |may_be_written| (ErrorKind::Abandoned, may_be_written);
    assert_eq!(
        errors.map(|error| (error.kind(), error.may_be_written())),
        [
            (ErrorKind::Unreachable, false),
            abandoned(false),
            abandoned(true),
            abandoned(false)
        ]
    );
    drop(sink.drainer);
    assert_error(
        sink.writer.try_append("x"),
        ErrorKind::Closed,
        "no more items",
    );
    assert_error(
        sink.batcher.try_append("new", "x"),
        ErrorKind::Closed,
        "no more items",
    );
}

fn errors_are_in_the_embedders_words<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Lines, limits(MIB, u32::MAX), 4096);
    let errors = [
        sink.writer.try_append([0; 5000]).unwrap_err(),
        std::iter::repeat_with(|| sink.writer.try_append([0; 100]).err())
            .flatten()
            .next()
            .unwrap(),
        sink.writer.append([0; 100], Duration::ZERO).unwrap_err(),
    ];
    for error in errors.map(|error| error.to_string()) {
        assert!(
            error.contains("the pool's budget (4096 bytes)")
                && !error.contains('.')
                && !error.contains("partition")
                && !error.contains("record"),
            "{error}"
        );
    }
}

fn a_serialiser_that_goes_wrong_appends_nothing<A: Accumulator>() {
    let mut sink = Sink::<_, A>::with(Lines, limits(1000, u32::MAX), MIB);
    sink.put(&["before"]);
    let writer = &mut sink.writer;
    let failing = writer.try_append_with(|out| {
        out.write_all(b"half")
            .and(Err(std::io::Error::other("tired")))
    });
    assert_error(
        failing,
        ErrorKind::InvalidRecord,
        "the serialiser failed: tired",
    );
    let endless =
        writer.try_append_with(|out| std::io::copy(&mut std::io::repeat(b'x'), out).map(drop));
    assert_error(
        endless,
        ErrorKind::RecordTooLarge,
        "more than a batch holds (1000",
    );
    let careless = writer.try_append_with(|out| {
        let _ = out.write_all(&[b'x'; 1001]);
        out.write_all(b"the end")
    });
    assert_error(
        careless,
        ErrorKind::RecordTooLarge,
        "more than a batch holds",
    );
    let put = |len| {
        move |out: &mut Scratch| {
            out.buf().put_bytes(b'b', len);
            Ok::<_, Refusal>(())
        }
    };
    catch_unwind(AssertUnwindSafe(|| drop(writer.try_append_with(put(1001))))).unwrap_err();
    let mixed = writer
        .clone()
        .try_append_with(|out| {
            (0..1000).for_each(|_| out.buf().put_u8(b'b'));
            out.write_all(b"b")
        })
        .map(drop);
    assert_error(mixed, ErrorKind::RecordTooLarge, "more than a batch holds");
    writer.try_append_with(put(3)).unwrap();
    assert_eq!(sink.rest(), ["before\nbbb\n"]);
}

fn a_stalled_serialiser_holds_up_nobody<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Lines);
    let mut stalled = sink.writer.clone();
    stalled.try_append("first").unwrap();
    let serialize = |out: &mut Scratch| {
        out.write_all(b"last")?;
        sink.put(&["second"]);
        assert_eq!(sink.rest().concat(), b"first\nsecond\n");
        std::io::Result::Ok(())
    };
    stalled.try_append_with(serialize).unwrap();
    assert_eq!(sink.rest(), ["last\n"]);
}

fn serialising_allocates_nothing<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Lines);
    let append = |sink: &mut Sink<_, A>, count| {
        for number in 100..100 + count {
            let serialize = |out: &mut Scratch| serde_json::to_writer(out, &("n", number));
            let appended = sink.writer.append_with(PATIENCE, serialize);
            drop(appended.unwrap().delivery());
        }
    };
    // A thread's first batch allocates the headers that its later ones use again.
    append(&mut sink, 803);
    assert_eq!(sink.rest().len(), 1);
    append(&mut sink, 3);
    let allocated = allocation_counter::measure(|| append(&mut sink, 800));
    assert_eq!(allocated.count_total, 0);
}

fn a_panic_in_wrap_leaves_the_batch_whole<A: Accumulator>() {
    let mut sink = Sink::<_, A>::new(Quoted);
    sink.put(&["x"; 12]);
    let delivery = sink.writer.try_append("x").unwrap().delivery();
    let mut batch = sink.flushed().remove(0);
    catch_unwind(AssertUnwindSafe(move || batch.bytes())).unwrap_err();
    assert!(!delivery.wait().unwrap_err().may_be_written());
    sink.put(&["y"]);
    assert_eq!(sink.rest(), [r#"user:events=1["y"]"#]);
}

fn async_appends_wait_for_memory<A: Accumulator>() {
    let Sink {
        batcher,
        mut drainer,
        mut writer,
    } = Sink::<_, A>::with(Lines, limits(MIB, u32::MAX), 1024);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let appending = runtime.spawn(async move {
        for number in 0..1000 {
            writer
                .append_async(number.to_string(), PATIENCE)
                .await
                .unwrap();
            writer
                .append_with_async(PATIENCE, |out| write!(out, "{number}"))
                .await
                .unwrap();
        }
        batcher.close();
    });
    let text = Vec::from_iter(std::iter::from_fn(|| {
        Some(drainer.next_batch()?.bytes().to_vec())
    }));
    runtime.block_on(appending).unwrap();
    assert!(
        text.concat() == String::from_iter((0..1000).map(|n| format!("{n}\n{n}\n"))).as_bytes()
    );
}

fn threads_keep_their_order_and_the_limits<A: Accumulator>() {
    const EACH: usize = 20_000;
    let Sink {
        batcher,
        mut drainer,
        writer,
    } = Sink::<_, A>::with(Lines, limits(300, 20), 16 << 10);
    let appending = std::thread::spawn(move || {
        std::thread::scope(|scope| {
            for (thread, mut writer) in vec![writer; 4].into_iter().enumerate() {
                scope.spawn(move || {
                    for number in 0..EACH {
                        // Short stretches meet the count first, and long ones the size.
                        let width = number / 100 % 2 * 20;
                        let line = |out: &mut Scratch| write!(out, "{thread}{number:0width$}");
                        writer.append_with(PATIENCE, line).unwrap();
                    }
                });
            }
        });
        batcher.close();
    });
    let mut next = [0; 4];
    while let Some(mut batch) = drainer.next_batch() {
        let bytes = batch.bytes();
        let lines = Vec::from_iter(str::from_utf8(&bytes).unwrap().lines());
        assert!(
            bytes.len() <= 300 && lines.len() <= 20 && lines.len() == batch.item_count() as usize
        );
        for (thread, number) in lines.iter().map(|line| line.split_at(1)) {
            let next = &mut next[thread.parse::<usize>().unwrap()];
            assert_eq!(number.parse(), Ok(std::mem::replace(next, *next + 1)));
        }
        batch.complete(());
    }
    appending.join().unwrap();
    assert_eq!(next, [EACH; 4]);
}
