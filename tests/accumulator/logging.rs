//! What a logger needs: `io::Write`, and errors that convert both ways.

use std::io::{self, IoSlice, Write};
use std::time::Duration;

use batchwright::accumulator::CasAccumulator;
use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply, Verbatim, WhenFull};
use batchwright::pool::BufferPool;
use batchwright::{Error, ErrorKind};

use crate::framed_rig::{Sink, limits};
use crate::rig::{MIB, PATIENCE};

#[test]
fn each_call_is_one_item() {
    let (mut sink, word) = (Sink::<_, CasAccumulator>::new(Lines), String::from("two"));
    let mut out = sink.batcher.io_writer("log", WhenFull::Drop).unwrap();
    write!(out, "one {word} three").unwrap();
    assert_eq!(out.write(b"").unwrap(), 0);
    assert_eq!(
        out.write_vectored(&[IoSlice::new(b"a"), IoSlice::new(b"b")])
            .unwrap(),
        2
    );
    assert_eq!(
        out.write(b"a\nb").unwrap_err().kind(),
        io::ErrorKind::InvalidInput
    );
    out.flush().unwrap();
    assert_eq!(sink.ready()[0].bytes(), "one two three\nab\n");
}

#[test]
fn a_full_pool_blocks_or_drops_and_each_loss_is_counted() {
    let mut sink = Sink::<_, CasAccumulator>::with(Verbatim, limits(MIB, u32::MAX), 4096);
    let mut lossy = sink.batcher.io_writer("log", WhenFull::Drop).unwrap();
    (0..100).for_each(|_| lossy.write_all(&[0; 100]).unwrap());
    let mut blocking = sink
        .batcher
        .io_writer("log", WhenFull::Block(Duration::ZERO))
        .unwrap();
    assert_eq!(
        blocking.write(&[0; 100]).unwrap_err().kind(),
        io::ErrorKind::WouldBlock
    );
    assert_eq!(
        blocking.flush().unwrap_err().kind(),
        io::ErrorKind::TimedOut
    );
    let kept = sink.rest().concat().len() as u64 / 100;
    assert!((1..41).contains(&kept));
    assert_eq!(sink.batcher.stats().dropped_items, 101 - kept);
}

#[test]
fn a_flush_reports_each_failure_once_with_its_kind() {
    let (batcher, drainer) = Batcher::new(Verbatim, Limits::default(), BufferPool::new(MIB));
    let driver = drainer.spawn(Policy::default(), |request| match &request.bytes()[..] {
        b"bad" => Err(io::Error::from(io::ErrorKind::StorageFull).into()),
        _ => Ok(Reply::Done(())),
    });
    let mut out = batcher.io_writer("log", WhenFull::Block(PATIENCE)).unwrap();
    let mut flushed = |item| out.write_all(item).and_then(|()| out.flush());
    assert!(
        flushed(b"bad")
            .unwrap_err()
            .to_string()
            .contains("1 in doubt")
    );
    flushed(b"good").unwrap();
    let error = batcher
        .try_append("log", "bad")
        .unwrap()
        .delivery()
        .wait()
        .unwrap_err();
    assert_eq!(io::Error::from(error).kind(), io::ErrorKind::StorageFull);
    driver.unwrap().close().unwrap_err();
    assert_eq!(
        flushed(b"late").unwrap_err().kind(),
        io::ErrorKind::BrokenPipe
    );
}

#[test]
fn errors_convert_both_ways() {
    let ours = Error::new(ErrorKind::PoolFull, "no room");
    assert_eq!(Error::from(io::Error::from(ours.clone())), ours);

    let converted = Error::from(io::Error::from(io::ErrorKind::ConnectionReset));
    assert!(converted.kind() == ErrorKind::Unreachable && converted.may_be_written());
    assert_eq!(
        io::Error::from(converted).kind(),
        io::ErrorKind::ConnectionReset
    );
    // `write_all` would repeat it.
    let interrupted = Error::from(io::Error::from(io::ErrorKind::Interrupted));
    assert_eq!(io::Error::from(interrupted).kind(), io::ErrorKind::Other);
}
