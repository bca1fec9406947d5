//! One attempt to append a job's next run of records, and why it can fail.

use super::deliveries::Deliveries;
use crate::accumulator::{Accumulator, Writer};
use crate::error::{Error, Result};
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::Record;
use crate::sync::wait::Wait;
use crate::time::Now;

/// Why a job's next record was not appended.
pub(super) enum Stuck {
    /// It must join the topic's line. It is routed if the topic's count is known.
    Topic(Option<Routed>),
    /// It must join the waitlist of this partition.
    Partition(Option<u32>),
    Failed(Error),
}

/// After this many neighbours for one partition, a run is likely to pay.
const LONGEST_STREAK: usize = 6;

/// Routes and appends records one by one, so that each hash is worked out while the last append waits
/// for its stores. It stops at any obstacle, and where runs would do better. Returns how many.
///
/// The record that it stops at is routed again, so the partitioner must not be the user's.
#[inline(never)]
pub(super) fn append_singles<A: Accumulator>(
    writer: &mut Writer<A>,
    records: &[Record<'_>],
    (routing, count): (&Routing, u32),
    now: &Now,
    results: &mut impl Deliveries,
) -> usize {
    let (mut last, mut streak) = (None, 0);
    for (done, record) in records.iter().enumerate() {
        let Ok(target @ Some(_)) = routing.target(record, count) else {
            return done;
        };
        streak = streak * usize::from(std::mem::replace(&mut last, target) == target) + 1;
        if streak == LONGEST_STREAK {
            return done;
        }
        match writer.append_now(Wait::Async, target, std::slice::from_ref(record), now) {
            Ok(appended) if appended.count() > 0 => results.add(&appended),
            _ => return done,
        }
    }
    records.len()
}

/// Returns how many records it has appended, and whether that opened a batch.
#[inline(always)]
pub(super) fn append_run<A: Accumulator>(
    writer: &mut Writer<A>,
    (target, run): (Option<u32>, &[Record<'_>]),
    wait: Wait,
    now: &Now,
    results: &mut impl Deliveries,
) -> Result<(usize, bool), Stuck> {
    // Apart, so that a single record's append is compiled for one, and its outcome stays in registers.
    let appended = match run {
        [only] => writer.append_now(wait, target, std::slice::from_ref(only), now),
        _ => writer.append_now(wait, target, run, now),
    };
    let appended = appended.map_err(Stuck::Failed)?;
    if appended.count() == 0 {
        return Err(Stuck::Partition(target));
    }
    results.add(&appended);
    Ok((appended.count(), appended.opened_batch()))
}

impl Stuck {
    pub fn of(routed: Option<Routed>) -> Self {
        match routed {
            Some(Err(Unroutable::Refused(error))) => Self::Failed(error),
            routed => Self::Topic(routed),
        }
    }
}
