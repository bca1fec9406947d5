//! Delivery, size and time settings, which limit one another.

use std::time::Duration;

use super::ms;
use crate::config::given::{FOREVER, Given, Value};
use crate::config::{Acks, Backoff, invalid};
use crate::error::Result;
use crate::record::MAX_BATCH_LEN;

const DEFAULT_BATCH_SIZE: usize = 256 << 10;
const DEFAULT_MAX_REQUEST_SIZE: usize = 1 << 20;
const DEFAULT_BUFFER_MEMORY: usize = 32 << 20;

/// A batch's header and a small record must fit the pool and a request.
const MIN_MEMORY: i64 = 128;
/// A broker remembers this many batches of a partition when it looks for duplicates.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

pub(super) struct Delivery {
    pub(super) acks: Acks,
    pub(super) idempotent: bool,
    pub(super) retries: u32,
    pub(super) per_connection: usize,
    pub(super) per_partition: usize,
}

pub(super) fn delivery(given: &Given) -> Result<Delivery> {
    const PER_CONNECTION: &str = "max.in.flight.requests.per.connection";
    const PER_PARTITION: &str = "max.in.flight.batches.per.partition";
    let choices = [
        ("all", Acks::All),
        ("-1", Acks::All),
        ("1", Acks::Leader),
        ("0", Acks::None),
    ];
    let acks = given
        .read("acks", |value| value.choice(&choices))?
        .unwrap_or(Acks::All);
    let retries = given.read("retries", |value| value.integer(0..=u32::MAX.into()))?;
    let retries = retries.map_or(i32::MAX as u32, |retries| retries as u32);
    let per_connection = given.read(PER_CONNECTION, |value| value.size(1))?;
    let per_partition = given.read(PER_PARTITION, |value| value.size(1))?;

    let wanted = given.read("enable.idempotence", Value::boolean)?;
    let obstacle = match (acks, retries) {
        (Acks::None | Acks::Leader, _) => given.get("acks").map(|value| (value, "acks=all")),
        (_, 0) => given.get("retries").map(|value| (value, "retries above 0")),
        _ => None,
    };
    if let (Some(true), Some((value, need))) = (wanted, obstacle) {
        return Err(invalid(format!(
            "enable.idempotence=true needs {need}, but {value} is set"
        )));
    }
    let idempotent = wanted.unwrap_or(obstacle.is_none());
    // A limit is a ceiling and does not ask for weaker delivery, so the default keeps idempotence
    // and stays below it.
    let ceiling = if idempotent {
        MAX_IDEMPOTENT_IN_FLIGHT
    } else {
        usize::MAX
    };
    for (name, limit) in [
        (PER_CONNECTION, per_connection),
        (PER_PARTITION, per_partition),
    ] {
        if let Some(value) = given.get(name)
            && wanted == Some(true)
            && limit > Some(ceiling)
        {
            return Err(invalid(format!(
                "enable.idempotence=true allows at most {ceiling} in flight, but {value} is set"
            )));
        }
    }
    let per_connection =
        per_connection.unwrap_or(MAX_IDEMPOTENT_IN_FLIGHT.max(per_partition.unwrap_or(0)));
    if let Some(value) = given.get(PER_PARTITION)
        && per_partition > Some(per_connection)
    {
        return Err(invalid(format!(
            "{value} is more than {PER_CONNECTION}={per_connection}"
        )));
    }
    let per_partition = per_partition.unwrap_or(if idempotent { per_connection } else { 1 });
    let (per_connection, per_partition) = (per_connection.min(ceiling), per_partition.min(ceiling));
    Ok(Delivery {
        acks,
        idempotent,
        retries,
        per_connection,
        per_partition,
    })
}

pub(super) struct Sizes {
    pub(super) batch: usize,
    pub(super) request: usize,
    pub(super) memory: usize,
}

/// Keeps batch <= request <= memory. Defaults give way; two explicit sizes must agree.
pub(super) fn sizes(given: &Given) -> Result<Sizes> {
    let batch = given.read("batch.size", |value| value.size(0))?;
    let request = given.read("max.request.size", |value| value.size(MIN_MEMORY))?;
    let memory = given.read("buffer.memory", |value| match value.key {
        "queue.buffering.max.kbytes" => Ok(value.size(1)?.saturating_mul(1024)),
        _ => value.size(MIN_MEMORY),
    })?;
    for (name, limit) in [("max.request.size", request), ("buffer.memory", memory)] {
        if let (Some(larger), Some(smaller)) = (given.get("batch.size"), given.get(name))
            && batch > limit
            // librdkafka documents its two limits as applying together.
            && smaller.key != "message.max.bytes"
        {
            return Err(invalid(format!("{larger} is more than {smaller} allows")));
        }
    }
    // A request limit above the budget is no contradiction: both are ceilings, and the lower holds.
    let asked = batch.max(request).unwrap_or(0).min(MAX_BATCH_LEN);
    let memory = memory
        .unwrap_or(DEFAULT_BUFFER_MEMORY.max(asked))
        .min(isize::MAX as usize);
    let request = request.unwrap_or(DEFAULT_MAX_REQUEST_SIZE.max(asked));
    let request = request.min(memory).min(MAX_BATCH_LEN);
    // A quarter of the budget lets some batches fill while others are in flight.
    let batch = batch
        .unwrap_or(DEFAULT_BATCH_SIZE.min(memory / 4))
        .clamp(1, request);
    Ok(Sizes {
        batch,
        request,
        memory,
    })
}

pub(super) struct Timeouts {
    pub(super) linger: Duration,
    pub(super) request: Duration,
    pub(super) delivery: Duration,
}

/// Java wants delivery >= linger + request. librdkafka only wants delivery > linger, so that is
/// the rule for explicit values, and defaults move to meet Java's.
pub(super) fn timeouts(given: &Given) -> Result<Timeouts> {
    let linger = given.read("linger.ms", Value::millis)?;
    let request = given.read("request.timeout.ms", Value::positive_millis)?;
    let request = request.map(|request| request.min(ms(i32::MAX as u64)));
    let Some(limit) = given.get("delivery.timeout.ms") else {
        let (linger, request) = (linger.unwrap_or(ms(5)), request.unwrap_or(ms(30_000)));
        let linger = linger.min(FOREVER - request);
        return Ok(Timeouts {
            linger,
            request,
            delivery: ms(120_000).max(linger + request),
        });
    };
    let delivery = limit.millis_or_off()?.unwrap_or(FOREVER);
    if let Some(value) = given.get("linger.ms")
        && linger >= Some(delivery)
    {
        return Err(invalid(format!("{limit} must be longer than {value}")));
    }
    let linger = linger.unwrap_or(ms(5).min(delivery / 2));
    let request = request.unwrap_or((delivery - linger).clamp(ms(1), ms(30_000)));
    Ok(Timeouts {
        linger,
        request,
        delivery,
    })
}

/// Reads `<prefix>.ms` and `<prefix>.max.ms`.
pub(super) fn backoff(
    given: &Given,
    prefix: &str,
    parse: fn(&Value) -> Result<Duration>,
    initial: Duration,
    max: Duration,
) -> Result<Backoff> {
    let first = given.get(&format!("{prefix}.ms"));
    let last = given.get(&format!("{prefix}.max.ms"));
    let (initial, max) = match (first.map(parse).transpose()?, last.map(parse).transpose()?) {
        (Some(initial), Some(max)) => (initial, max),
        (Some(initial), None) => (initial, max.max(initial)),
        (None, Some(max)) => (initial.min(max), max),
        (None, None) => (initial, max),
    };
    match (first, last) {
        (Some(first), Some(last)) if initial > max => {
            Err(invalid(format!("{first} is more than {last}")))
        }
        _ => Ok(Backoff { initial, max }),
    }
}
