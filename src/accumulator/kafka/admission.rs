//! Which records and topic names Kafka accepts, and why not.
#![forbid(unsafe_code)]

use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;
use crate::record::encode::{self, Measured};
use crate::time::Now;

/// Whether it is plain at a glance that [`check_record`] would pass the record.
#[inline(always)]
pub(crate) fn is_clearly_acceptable(record: &Measured<'_>, max_request_size: usize) -> bool {
    record.lone_batch_bound() <= max_request_size as u64 && record.timestamp >= 0
}

pub(crate) fn check_record(
    record: &Record<'_>,
    now: &Now,
    max_request_size: usize,
    budget: usize,
) -> Result<()> {
    let len = encode::lone_batch_len(record);
    for (setting, limit) in [
        ("buffer.memory", budget),
        ("max.request.size", max_request_size),
    ] {
        if len > limit as u64 {
            let message = format!(
                "the record takes {len} bytes in a batch, which is more than {setting} ({limit} bytes)"
            );
            return Err(Error::new(ErrorKind::RecordTooLarge, message));
        }
    }
    match record.timestamp.unwrap_or(now.unix_ms) {
        0.. => Ok(()),
        negative => Err(Error::new(
            ErrorKind::InvalidRecord,
            format!("the record's timestamp is negative: {negative}"),
        )),
    }
}
