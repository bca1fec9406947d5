//! The spool's settings.

use super::{ms, needs_feature};
use crate::config::given::Given;
use crate::config::{SpoolConfig, SpoolSync, invalid};
use crate::error::Result;

const DEFAULT_SPOOL_MAX_BYTES: u64 = 1 << 30;
const DEFAULT_SPOOL_SEGMENT_BYTES: u64 = 16 << 20;

pub(super) fn spool(given: &Given) -> Result<Option<SpoolConfig>> {
    let sync = given.read("spool.sync", |value| match value.millis() {
        Ok(time) if !time.is_zero() => Ok(SpoolSync::Interval(time)),
        Err(_) if !value.is("always") => Err(value.expected("`always`, or milliseconds")),
        _ => Ok(SpoolSync::Always),
    })?;
    let bytes = |name| given.read(name, |value| Ok(value.integer(1..=i64::MAX)? as u64));
    let (max, segment) = (bytes("spool.max.bytes")?, bytes("spool.segment.bytes")?);
    if let (Some(larger), Some(smaller)) = (
        given.get("spool.segment.bytes"),
        given.get("spool.max.bytes"),
    ) && segment > max
    {
        return Err(invalid(format!("{larger} is more than {smaller}")));
    }
    let Some(dir) = given.get("spool.dir") else {
        // Whoever tunes a spool believes that there is one.
        let names = [
            "spool.sync",
            "spool.max.bytes",
            "spool.segment.bytes",
            "spool.sendfile",
        ];
        return match names.into_iter().find(|name| given.get(name).is_some()) {
            Some(name) => Err(invalid(format!(
                "{name} is set, but the spool is off without spool.dir"
            ))),
            None => Ok(None),
        };
    };
    if !cfg!(feature = "spool") {
        return Err(needs_feature("spool.dir", "feature `spool`"));
    }
    let max_bytes = max.unwrap_or(DEFAULT_SPOOL_MAX_BYTES.max(segment.unwrap_or(0)));
    Ok(Some(SpoolConfig {
        dir: dir.path(),
        sync: sync.unwrap_or(SpoolSync::Interval(ms(100))),
        max_bytes,
        sendfile: given
            .read("spool.sendfile", |value| value.boolean())?
            .unwrap_or(true),
        // Space comes back a segment at a time, so a small spool needs small ones.
        segment_bytes: segment.unwrap_or(DEFAULT_SPOOL_SEGMENT_BYTES.min(max_bytes.div_ceil(8))),
    }))
}
