//! The counts of failed records, kept so that each caller can ask what has failed since its mark.
//!
//! History is cut into periods only where someone holds a mark, so its size follows the callers
//! and the causes, and not the failures.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::summary::Cause;
use crate::error::{Error, ErrorKind};

/// Past this many, further topics are counted together.
const MAX_CAUSES: usize = 10_000;

/// A point in the history, by the number of the period that begins there. `None` is the start.
pub(crate) type Mark = Option<Arc<u64>>;

pub(crate) struct Failures {
    /// Never empty. Each begins at its mark.
    periods: Vec<(Mark, Tally)>,
    /// Where the latest report to anyone ended, and what has failed since.
    reported: Mark,
    unreported: Tally,
    /// The highest number of a flush that has ended.
    pub flushed: u64,
}

/// Messages name partitions and times; grouping without them keeps the list short.
type Class = (Option<Arc<str>>, ErrorKind, Option<i16>, bool);

/// In order of first appearance, each with how many of its records' results have been read.
#[derive(Default)]
struct Tally {
    causes: Vec<(Cause, Arc<AtomicU64>)>,
    positions: HashMap<Class, usize>,
    /// In a period: the flushes that had ended before its first failure.
    flushed_before: u64,
}

impl Tally {
    fn add(&mut self, mut cause: Cause) -> &Arc<AtomicU64> {
        let class = |Cause { topic, error, .. }: &Cause| {
            (
                topic.clone(),
                error.kind(),
                error.broker_code(),
                error.may_be_written(),
            )
        };
        if self.causes.len() >= MAX_CAUSES && !self.positions.contains_key(&class(&cause)) {
            cause.topic = None;
        }
        let at = *self
            .positions
            .entry(class(&cause))
            .or_insert(self.causes.len());
        match self.causes.get_mut(at) {
            Some((known, _)) => {
                (known.error, known.records) = (cause.error, known.records + cause.records)
            }
            None => self.causes.push((cause, Arc::default())),
        }
        &self.causes[at].1
    }

    fn add_all(&mut self, other: &Self) {
        for (cause, _) in &other.causes {
            self.add(cause.clone());
        }
    }
}

impl Default for Failures {
    fn default() -> Self {
        Self {
            periods: vec![(None, Tally::default())],
            reported: None,
            unreported: Tally::default(),
            flushed: 0,
        }
    }
}

impl Failures {
    /// Returns the count to raise for each of these records whose own result is read.
    pub fn add(&mut self, topic: Option<&str>, error: &Error, records: u64) -> Arc<AtomicU64> {
        let cause = Cause {
            topic: topic.map(Arc::from),
            error: error.clone(),
            records,
        };
        let (_, current) = self.periods.last_mut().expect("there is always one");
        if current.causes.is_empty() {
            current.flushed_before = self.flushed;
        }
        current.add(cause.clone());
        self.unreported.add(cause).clone()
    }

    pub fn mark_now(&mut self) -> Mark {
        let (mark, current) = self.periods.last().expect("there is always one");
        if current.causes.is_empty() {
            return mark.clone();
        }
        let next = Some(Arc::new(mark.as_deref().map_or(1, |number| number + 1)));
        // Marks are only copied from those who hold them, so one that nobody holds is gone for good.
        self.periods.dedup_by(|(mark, later), (_, earlier)| {
            let is_unheld = mark
                .as_ref()
                .is_some_and(|mark| Arc::strong_count(mark) == 1);
            if is_unheld {
                earlier.add_all(later);
            }
            is_unheld
        });
        self.periods.push((next.clone(), Tally::default()));
        next
    }

    /// Where a clone starts. It will hear of every failure that none has heard of yet, and of all
    /// since its parent's mark unless flush `last_send` had ended before the first of those.
    pub fn start_of_clone(&self, parents: &Mark, last_send: u64) -> Mark {
        let first = self.periods.partition_point(|(start, _)| start < parents);
        match self.periods[first].1.flushed_before < last_send {
            true => parents.clone(),
            false => self.reported.clone(),
        }
    }

    /// What has failed since `mark`, which is no later than the last report, and the mark after it.
    pub fn report_since(&mut self, mark: &Mark) -> (Vec<Cause>, Mark) {
        let mut all = Tally::default();
        let first = self.periods.partition_point(|(start, _)| start < mark);
        (self.periods[first..].iter()).for_each(|(_, tally)| all.add_all(tally));
        (self.reported, self.unreported) = (self.mark_now(), Tally::default());
        (
            all.causes.into_iter().map(|(cause, _)| cause).collect(),
            self.reported.clone(),
        )
    }

    /// What neither a report nor a record's own result has told anyone. It is then forgotten.
    pub fn take_unheard(&mut self) -> Vec<Cause> {
        let unheard =
            std::mem::take(&mut self.unreported)
                .causes
                .into_iter()
                .map(|(cause, read)| Cause {
                    // Relaxed: a reader that races with the producer's drop may be told twice.
                    records: cause.records.saturating_sub(read.load(Ordering::Relaxed)),
                    ..cause
                });
        unheard.filter(|cause| cause.records > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts((causes, _): (Vec<Cause>, Mark)) -> Vec<(String, u64)> {
        let named = |cause: Cause| (cause.topic().unwrap_or("others").into(), cause.records);
        causes.into_iter().map(named).collect()
    }

    #[test]
    fn history_keeps_a_period_only_for_each_mark_that_is_held() {
        let (mut failures, error) = (Failures::default(), Error::new(ErrorKind::Broker, "no"));
        let mut held = None;
        for round in 0..1000 {
            failures.add(Some("t"), &error, 2);
            let mark = failures.mark_now();
            held = if round == 899 { mark } else { held };
        }
        assert!(failures.periods.len() <= 3);
        assert_eq!(counts(failures.report_since(&held)), [("t".into(), 200)]);
        assert_eq!(counts(failures.report_since(&None)), [("t".into(), 2000)]);
    }

    #[test]
    fn topics_past_the_limit_are_counted_together() {
        let (mut failures, error) = (Failures::default(), Error::new(ErrorKind::Broker, "no"));
        for topic in 0..MAX_CAUSES + 5 {
            failures.add(Some(&topic.to_string()), &error, 1);
        }
        let counts = counts(failures.report_since(&None));
        assert_eq!(counts[MAX_CAUSES..], [("others".into(), 5)]);
    }
}
