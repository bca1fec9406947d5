//! Which records and topic names Kafka accepts, and why not.
#![forbid(unsafe_code)]

use crate::error::{Error, ErrorKind, Result};
use crate::record::Record;
use crate::record::encode::{self, Measured};
use crate::time::Now;

/// Whether it is plain at a glance that [`check_record`] would pass the record.
#[inline(always)]
pub(super) fn is_clearly_acceptable(record: &Measured<'_>, max_request_size: usize) -> bool {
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

/// Checks a name against Kafka's rules: 1 to 249 of `a-z A-Z 0-9 . _ -`, and not `.` or `..`.
#[cfg(feature = "producer")]
pub(crate) fn check_topic_name(name: &str) -> Result<()> {
    let illegal = name
        .chars()
        .find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-'));
    let fault = match (name, illegal) {
        ("", _) => "it is empty".into(),
        ("." | "..", _) => "it is reserved".into(),
        (_, Some(c)) => {
            format!("it has {c:?}, and only ASCII letters, digits, '.', '_' and '-' are allowed")
        }
        _ if name.len() > 249 => format!("it has {} characters, and the limit is 249", name.len()),
        _ => return Ok(()),
    };
    let shown: String = name.chars().take(60).collect();
    Err(Error::new(
        ErrorKind::InvalidTopic,
        format!("invalid topic name {shown:?}: {fault}"),
    ))
}
