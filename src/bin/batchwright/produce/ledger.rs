//! The lines that await a result, and the count of those that have one.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;

use batchwright::producer::DeliveryList;
use batchwright::{Config, Delivered, Delivery, Error, ErrorKind, Report};

use crate::{counted, say};

/// Below this many lines, those behind an unfinished one just wait their turn.
const MIN_SWEEP_LEN: usize = 1 << 18;

/// Fewer lines are not worth a group's own memory.
const MIN_GROUP_LEN: usize = 256;
/// With more lines in groups, the oldest are looked at one by one, so that the finished ones can go.
const MAX_GROUPED_LINES: usize = 1 << 20;

/// Lines that are counted together if all goes well.
#[derive(Default)]
struct Group {
    results: DeliveryList,
    /// Their numbers.
    lines: Vec<Range<u64>>,
}

#[derive(Default)]
pub struct Ledger {
    /// In line order, as are the groups, which come after these.
    pending: VecDeque<(u64, Delivery)>,
    groups: VecDeque<Group>,
    grouped_lines: usize,
    /// The lines since the last `settle`.
    newest: Group,
    /// How many lines the last sweep left, or fewer if they have finished since.
    swept_len: usize,
    acknowledged: u64,
    spooled: u64,
    failed: u64,
    blank: u64,
    /// Whether a line met a failure that the lines to come would meet too.
    hopeless: bool,
}

impl Ledger {
    /// Has `send` add the results of the lines after `last_line`, and moves that past them.
    pub fn accept<T>(
        &mut self,
        last_line: &mut u64,
        send: impl FnOnce(&mut DeliveryList) -> T,
    ) -> T {
        let Group { results, lines } = &mut self.newest;
        let (first, before) = (*last_line + 1, results.len());
        let outcome = send(results);
        *last_line += (results.len() - before) as u64;
        match lines.last_mut() {
            Some(last) if last.end == first => last.end = *last_line + 1,
            _ if results.len() > before => lines.push(first..*last_line + 1),
            _ => {}
        }
        outcome
    }

    /// Reports a line that was never accepted.
    pub fn refuse(&mut self, line: u64, cause: impl Display) {
        self.failed += 1;
        say(format_args!("line {line}: {cause}"));
    }

    pub fn skip_blank(&mut self) {
        self.blank += 1;
    }

    /// Counts the groups that are acknowledged, and breaks up those that need a closer look.
    fn settle_groups(&mut self) {
        let newest_len = self.newest.results.len();
        if newest_len > 0 {
            self.grouped_lines += newest_len;
            self.groups.push_back(std::mem::take(&mut self.newest));
        }
        let limit = match newest_len {
            1..MIN_GROUP_LEN => 0,
            _ => MAX_GROUPED_LINES,
        };
        while let Some(oldest) = self.groups.front()
            && let outcome = oldest.results.is_acknowledged()
            && (outcome.is_some() || self.grouped_lines > limit)
            && let Some(Group { results, lines }) = self.groups.pop_front()
        {
            self.grouped_lines -= results.len();
            match outcome {
                Some(true) => self.acknowledged += results.len() as u64,
                _ => (self.pending)
                    .extend(lines.into_iter().flatten().zip(results.into_deliveries())),
            }
        }
    }

    /// Counts the results that have come, and reports the failures among them.
    pub fn settle(&mut self) {
        self.settle_groups();
        let mut failures: Vec<(u64, u64, Error)> = Vec::new();
        let mut is_pending = |&(line, ref delivery): &(u64, Delivery)| {
            match delivery.try_result() {
                None => return true,
                Some(Ok(Delivered::Spooled { .. })) => self.spooled += 1,
                Some(Ok(_)) => self.acknowledged += 1,
                Some(Err(error)) => match failures.last_mut() {
                    Some((_, last, cause)) if *last + 1 == line && *cause == error => *last = line,
                    _ => failures.push((line, line, error)),
                },
            }
            false
        };
        while self.pending.front().is_some_and(|entry| !is_pending(entry)) {
            self.pending.pop_front();
        }
        // One stalled partition must not make the others' finished lines pile up behind it.
        self.swept_len = self.swept_len.min(self.pending.len());
        if self.pending.len() >= MIN_SWEEP_LEN.max(self.swept_len + self.swept_len / 2) {
            self.pending.retain(is_pending);
            self.swept_len = self.pending.len();
        }

        for (first, last, error) in failures {
            self.failed += last - first + 1;
            self.hopeless |= !is_about_the_record(&error);
            if first == last {
                say(format_args!("line {first}: {error}"));
            } else {
                say(format_args!("lines {first}-{last}: {error}"));
            }
        }
    }

    /// A floor on the number of lines with no result, kept up once there are many.
    pub fn backlog(&self) -> usize {
        self.swept_len
    }

    pub fn is_hopeless(&self) -> bool {
        self.hopeless
    }

    /// Whether each of the first `lines` lines was acknowledged, spooled or blank.
    pub fn all_delivered(&self, lines: u64) -> bool {
        self.acknowledged + self.spooled + self.blank == lines
    }

    /// With `acks=0`, takes back the records that counted as sent until a broker hung up.
    pub fn retract(&mut self, report: &Report) {
        let unconfirmed = self.acknowledged.saturating_sub(report.sent);
        if let Some(cause) = report.failures.iter().rfind(|_| unconfirmed > 0) {
            say(format_args!(
                "{}: {}",
                counted(unconfirmed, "record"),
                cause.error
            ));
        }
        self.acknowledged -= unconfirmed;
        self.failed += unconfirmed;
    }

    pub fn summary(&self, config: &Config) -> String {
        let records = counted(self.acknowledged, "record");
        let mut summary = format!("{records} {}", crate::success(config));
        if config.spool_dir().is_some() {
            summary += &format!(", {} spooled", self.spooled);
        }
        if self.failed > 0 {
            summary += &format!(", {} failed", self.failed);
        }
        if self.blank > 0 {
            summary += &format!(", {} skipped", counted(self.blank, "blank line"));
        }
        summary
    }
}

/// Whether other records can succeed where this one failed. If not, the cluster or the topic is
/// out of reach, and each further line would only wait out the same time limit.
pub fn is_about_the_record(error: &Error) -> bool {
    use ErrorKind::{Broker, Corrupt, InvalidRecord, RecordTooLarge, UnknownPartition};
    matches!(
        error.kind(),
        RecordTooLarge | InvalidRecord | UnknownPartition | Broker | Corrupt
    )
}
