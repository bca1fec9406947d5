//! Delivery, size and time settings, which limit one another.

use std::time::Duration;

use super::ms;
use crate::config::options::{BackoffOptions, Options};
use crate::config::setting::{FOREVER, Setting};
use crate::config::{Acks, Backoff, invalid};
use crate::error::Result;
use crate::record::MAX_BATCH_LEN;

const DEFAULT_BATCH_SIZE: usize = 256 << 10;
/// Java's default. With `acks=0` a broker cannot say that a batch is too large, so none is split.
const UNANSWERED_BATCH_SIZE: usize = 16 << 10;
const DEFAULT_MAX_REQUEST_SIZE: usize = 1 << 20;
const DEFAULT_BUFFER_MEMORY: usize = 32 << 20;

/// A batch's header and a small record must fit the pool and a request.
const MIN_MEMORY: usize = 128;
/// A broker remembers this many batches of a partition when it looks for duplicates.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

pub(super) struct Delivery {
    pub(super) acks: Acks,
    pub(super) idempotent: bool,
    pub(super) retries: u32,
    pub(super) per_connection: usize,
    pub(super) fills_long_links: bool,
    pub(super) per_partition: usize,
    pub(super) stops_on_failure: bool,
    pub(super) warning: Option<String>,
}

pub(super) fn delivery(options: &Options) -> Result<Delivery> {
    let acks = options.acks.get()?.unwrap_or(Acks::All);
    let retries = options.retries.get()?.unwrap_or(i32::MAX as u64);
    let retries = u32::try_from(retries).unwrap_or(u32::MAX);
    let per_connection = options.in_flight_per_connection.at_least(1)?;
    let per_partition = options.in_flight_per_partition.at_least(1)?;

    let wanted = options.idempotence.get()?;
    let obstacle = match (acks, retries) {
        (Acks::None | Acks::Leader, _) => options
            .acks
            .given()?
            .map(|value| (value.to_string(), "acks=all")),
        (_, 0) => options
            .retries
            .given()?
            .map(|value| (value.to_string(), "retries above 0")),
        _ => None,
    };
    if let (Some(true), Some((value, need))) = (wanted, &obstacle) {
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
    for limit in [
        &options.in_flight_per_connection,
        &options.in_flight_per_partition,
    ] {
        if let Some(value) = limit.given()?
            && wanted == Some(true)
            && value.value > ceiling
        {
            return Err(invalid(format!(
                "enable.idempotence=true allows at most {ceiling} in flight, but {value} is set"
            )));
        }
    }
    let fills_long_links = per_connection.is_none();
    let per_connection =
        per_connection.unwrap_or(MAX_IDEMPOTENT_IN_FLIGHT.max(per_partition.unwrap_or(0)));
    if let Some(value) = options.in_flight_per_partition.given()?
        && per_partition > Some(per_connection)
    {
        return Err(invalid(format!(
            "{value} is more than max.in.flight.requests.per.connection={per_connection}"
        )));
    }
    let stops_on_failure = stops_on_failure(options, acks)?;
    let per_partition = per_partition.or(stops_on_failure.then_some(1));
    let warning = (options.in_flight_per_connection.given()?)
        .filter(|limit| limit.value > 1 && !idempotent && per_partition.is_none())
        .map(|limit| {
            format!(
                "{limit} is set, but without idempotence a partition has one batch in flight, so that \
                 a retry cannot reorder its records. For more speed at that risk, as in Java, raise \
                 max.in.flight.batches.per.partition; set it to 1 to keep the order and end this warning"
            )
        });
    let per_partition = per_partition.unwrap_or(if idempotent { per_connection } else { 1 });
    let (per_connection, per_partition) = (per_connection.min(ceiling), per_partition.min(ceiling));
    Ok(Delivery {
        acks,
        idempotent,
        retries,
        per_connection,
        fills_long_links,
        per_partition,
        stops_on_failure,
        warning,
    })
}

fn stops_on_failure(options: &Options, acks: Acks) -> Result<bool> {
    if options.stop_on_failure.get()? != Some(true) {
        return Ok(false);
    }
    let obstacle = if acks == Acks::None {
        "with acks=0 a broker does not say which record failed"
    } else if options.spool.dir.key().is_some() {
        "with spool.dir a record has its result before a broker has seen it"
    } else if options.transactional_id.key().is_some() {
        "with transactional.id a failure aborts its whole transaction instead"
    } else if options.in_flight_per_partition.get()? > Some(1) {
        "with max.in.flight.batches.per.partition above 1 a broker can store a batch behind one that it refused"
    } else {
        return Ok(true);
    };
    Err(invalid(format!(
        "stop.on.failure=true cannot be kept: {obstacle}"
    )))
}

pub(super) struct Sizes {
    pub(super) batch: usize,
    pub(super) request: usize,
    pub(super) memory: usize,
}

/// Keeps batch <= request <= memory. Defaults give way. All three are ceilings, so the lowest holds.
pub(super) fn sizes(options: &Options) -> Result<Sizes> {
    let batch = options.batch_size.get()?;
    let request = options.max_request_size.at_least(MIN_MEMORY)?;
    let memory = options.buffer_memory.at_least(MIN_MEMORY)?;
    let asked = batch.max(request).unwrap_or(0).min(MAX_BATCH_LEN);
    let memory = memory
        .unwrap_or(DEFAULT_BUFFER_MEMORY.max(asked))
        .min(isize::MAX as usize);
    let request = request.unwrap_or(DEFAULT_MAX_REQUEST_SIZE.max(asked));
    let request = request.min(memory).min(MAX_BATCH_LEN);
    let default_batch = match options.acks.get()? {
        Some(Acks::None) => UNANSWERED_BATCH_SIZE,
        _ => DEFAULT_BATCH_SIZE,
    };
    // A quarter of the budget lets some batches fill while others are in flight.
    let batch = match batch {
        Some(batch) if batch <= memory => batch,
        _ => batch.unwrap_or(default_batch).min(memory / 4),
    };
    let batch = batch.clamp(1, request);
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
pub(super) fn timeouts(options: &Options) -> Result<Timeouts> {
    let linger = options.linger.time()?;
    let request = options.request_timeout.positive_time()?;
    let request = request.map(|request| request.min(ms(i32::MAX as u64)));
    let Some(delivery) = options.delivery_timeout.limit()? else {
        let (linger, request) = (linger.unwrap_or(ms(5)), request.unwrap_or(ms(30_000)));
        let linger = linger.min(FOREVER - request);
        return Ok(Timeouts {
            linger,
            request,
            delivery: ms(120_000).max(linger + request),
        });
    };
    if let (Some(limit), Some(value)) = (options.delivery_timeout.given()?, options.linger.given()?)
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

/// librdkafka's `message.timeout.ms` covers the wait for metadata too, where Java's name does not.
pub(super) fn max_block(options: &Options, delivery: Duration) -> Result<Duration> {
    let default = match options.delivery_timeout.key() {
        Some("message.timeout.ms") => delivery.min(ms(60_000)),
        _ => ms(60_000),
    };
    Ok(options.max_block.time()?.unwrap_or(default))
}

/// A first time above the longest gives way to it, as it does in Java.
pub(super) fn backoff(
    options: &BackoffOptions,
    read: fn(&Setting<Duration>) -> Result<Option<Duration>>,
    initial: Duration,
    max: Duration,
) -> Result<Backoff> {
    let given = read(&options.initial)?;
    let max = read(&options.max)?.unwrap_or(max.max(given.unwrap_or_default()));
    let initial = given.unwrap_or(initial).min(max);
    Ok(Backoff { initial, max })
}
