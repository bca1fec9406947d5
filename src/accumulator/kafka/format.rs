//! Kafka's v2 record batch as an accumulator's format.

use super::admission::{self, is_clearly_acceptable};
use crate::accumulator::format::{self, Bounds, Fit, Format, Ordinal, Plan, Run};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{HEADER_LEN, MAX_BATCH_LEN, Record, encode};
use crate::time::Now;

#[derive(Clone, Copy, Debug)]
pub enum KafkaV2 {}

pub(crate) const BOUNDS: Bounds = Bounds {
    header_len: HEADER_LEN,
    trailer_len: 0,
    max_count: format::MAX_COUNT,
};

const _: () = assert!(MAX_BATCH_LEN / encode::MIN_RECORD_LEN <= format::MAX_COUNT as usize);

#[derive(Clone, Copy)]
pub struct Records<'r> {
    first: encode::Measured<'r>,
    rest: &'r [Record<'r>],
    unix_ms: i64,
}

impl<'r> Records<'r> {
    #[inline(always)]
    pub(crate) fn new(records: &'r [Record<'r>], unix_ms: i64) -> Option<Self> {
        let (first, rest) = records.split_first()?;
        Some(Self {
            first: encode::Measured::new(first, unix_ms),
            rest,
            unix_ms,
        })
    }
}

// SAFETY: the encoder calls nothing else, and the property tests check its sizes at every step.
#[allow(unsafe_code)]
unsafe impl Format for KafkaV2 {
    type Input<'r> = &'r [Record<'r>];
    type Run<'r> = Records<'r>;

    const MIN_RECORD_LEN: usize = encode::MIN_RECORD_LEN;
    const LIMITS_COUNT: bool = false;

    #[inline(always)]
    fn run<'r>(records: Self::Input<'r>, unix_ms: i64, max_len: usize) -> Option<Self::Run<'r>> {
        let run = Records::new(records, unix_ms)?;
        is_clearly_acceptable(&run.first, max_len).then_some(run)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn admit<'r>(
        records: Self::Input<'r>,
        now: &Now,
        max_len: usize,
        budget: usize,
    ) -> Result<Self::Run<'r>> {
        let run = Records::new(records, now.unix_ms).ok_or_else(|| {
            Error::new(ErrorKind::InvalidRecord, "a run needs at least one record")
        })?;
        if !is_clearly_acceptable(&run.first, max_len) {
            admission::check_record(&records[0], now, max_len, budget)?;
        }
        Ok(run)
    }

    #[inline(always)]
    fn index_extra(index: u32) -> usize {
        encode::index_extra(index)
    }

    #[inline(always)]
    fn index_surplus(count: u32) -> usize {
        encode::index_surplus(count)
    }

    #[inline(always)]
    fn renumber(records: &[u8], index: u32, out: &mut [u8]) -> usize {
        encode::renumber(records, index, out)
    }
}

impl Run for Records<'_> {
    #[inline(always)]
    fn is_single(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    fn mark(&self) -> i64 {
        self.first.timestamp
    }

    #[inline(always)]
    fn bounds(&self) -> Bounds {
        BOUNDS
    }

    #[inline]
    fn lone_batch_len(&self) -> usize {
        self.first.lone_batch_len() as usize
    }

    #[inline]
    fn first_len(&self, ordinal: Ordinal) -> usize {
        self.first.plan(ordinal.first_mark).len_at(ordinal.index) as usize
    }

    #[inline(always)]
    fn plan(&self, base_timestamp: i64) -> impl Plan {
        self.first.plan(base_timestamp)
    }

    #[inline(always)]
    fn fit(&self, ordinal: Ordinal, room: usize) -> Fit {
        lay_out(self, ordinal, room, |_, _, _| ())
    }

    #[inline(always)]
    fn write(&self, ordinal: Ordinal, out: &mut [u8]) -> Fit {
        lay_out(
            self,
            ordinal,
            out.len(),
            #[inline(always)]
            |plan, index, range| plan.write(index, &mut out[range]),
        )
    }
}

/// Places records until one does not fit, or has a negative timestamp.
#[cfg_attr(not(debug_assertions), inline(always))]
fn lay_out<'r>(
    run: &Records<'r>,
    ordinal: Ordinal,
    room: usize,
    mut place: impl FnMut(&encode::Plan<'r>, u32, std::ops::Range<usize>),
) -> Fit {
    let mut fit = Fit {
        count: 0,
        len: 0,
        top_mark: i64::MIN,
        has_nominal_len: true,
    };
    let (mut record, mut rest) = (run.first, run.rest.iter());
    loop {
        let (plan, index) = (record.plan(ordinal.first_mark), ordinal.index + fit.count);
        let nominal_len = plan.nominal_len();
        let len = match nominal_len {
            // The same, and quicker.
            Some(len) => len as u64 + encode::index_extra(index) as u64,
            None => plan.len_at(index),
        };
        let end = fit.len as u64 + len;
        if end > room as u64 || record.timestamp < 0 {
            return fit;
        }
        place(&plan, index, fit.len..end as usize);
        fit.count += 1;
        fit.len = end as usize;
        fit.top_mark = fit.top_mark.max(record.timestamp);
        fit.has_nominal_len &= nominal_len.is_some();
        match rest.next() {
            Some(next) => record = encode::Measured::new(next, run.unix_ms),
            None => return fit,
        }
    }
}

impl Plan for encode::Plan<'_> {
    #[inline(always)]
    fn nominal_len(&self) -> Option<usize> {
        self.nominal_len()
    }

    #[inline(always)]
    fn write(&self, index: u32, out: &mut [u8]) {
        self.write(index, out);
    }
}
