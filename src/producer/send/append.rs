//! One attempt to append a job's next run of records, and why it can fail.

use super::job::{Deliveries, starts_run};
use crate::accumulator::{Accumulator, Appended, Writer};
use crate::error::{Error, Result};
use crate::producer::shared::Shared;
use crate::producer::shared::routing::{Routed, Unroutable};
use crate::record::Record;
use crate::time::Now;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Park for want of metadata, and fail for want of memory.
    Try,
    Block,
    /// Stop rather than wait with records accepted, so that a dropped future has accepted none.
    Async,
}

/// Why a job's next record was not appended.
pub(super) enum Stuck {
    /// It must join the topic's line. It is routed if the topic's count is known.
    Topic(Option<Routed>),
    /// It must join the waitlist of this partition.
    Partition(Option<u32>),
    Failed(Error),
}

/// Appends records one by one, up to the first that starts a run or meets any obstacle. Returns how many.
#[inline(never)]
pub(super) fn append_singles<A: Accumulator>(
    writer: &mut Writer<A>,
    (records, targets): (&[Record<'_>], &[Option<u32>]),
    now: &Now,
    results: &mut impl Deliveries,
) -> usize {
    for (done, (record, target)) in records.iter().zip(targets).enumerate() {
        if done % 4 == 0 && starts_run(&targets[done..]) {
            return done;
        }
        match writer.append_if_free(*target, std::slice::from_ref(record), now) {
            Ok(appended) if appended.count() > 0 => results.add(&appended),
            _ => return done,
        }
    }
    records.len()
}

/// Returns how many records it has appended, and whether that opened a batch.
#[inline(always)]
pub(super) fn append_run<A: Accumulator>(
    shared: &Shared<A>,
    writer: &mut Writer<A>,
    (target, run): (Option<u32>, &[Record<'_>]),
    mode: Mode,
    now: &Now,
    results: &mut impl Deliveries,
) -> Result<(usize, bool), Stuck> {
    let mut accept = |appended: Appended<'_>| {
        results.add(&appended);
        Ok((appended.count(), appended.opened_batch()))
    };
    // Apart, so that a single record's append is compiled for one, and its outcome stays in registers.
    if let [only] = run {
        match writer.append_if_free(target, std::slice::from_ref(only), now) {
            Ok(appended) if appended.count() > 0 => return accept(appended),
            refused => refused.map_err(Stuck::Failed)?,
        };
    } else {
        match writer.append_if_free(target, run, now) {
            Ok(appended) if appended.count() > 0 => return accept(appended),
            refused => refused.map_err(Stuck::Failed)?,
        };
    }
    match try_again(shared, writer, (target, run), mode, now).map_err(Stuck::Failed)? {
        appended if appended.count() > 0 => accept(appended),
        _ => Err(Stuck::Partition(target)),
    }
}

/// For a run that could not be appended at once.
#[cold]
fn try_again<'w, A: Accumulator>(
    shared: &Shared<A>,
    writer: &'w mut Writer<A>,
    (target, run): (Option<u32>, &[Record<'_>]),
    mode: Mode,
    now: &Now,
) -> Result<Appended<'w>> {
    match mode {
        // For the refusal, which is counted and tells the drainer of the shortage.
        Mode::Try if !shared.accumulator.pool().is_plentiful() => {
            return writer.try_append_run(target, run, now);
        }
        Mode::Block => writer.wait_while_list_moves(target),
        Mode::Try | Mode::Async => {}
    }
    writer.append_if_free(target, run, now)
}

impl Stuck {
    pub fn of(routed: Option<Routed>) -> Self {
        match routed {
            Some(Err(Unroutable::Refused(error))) => Self::Failed(error),
            routed => Self::Topic(routed),
        }
    }
}
