//! How keys find their partitions, and the rule that they never move silently.

use std::collections::BTreeMap;
use std::mem::discriminant;

use crate::config::options::{Options, PartitioningOptions};
use crate::config::{invalid, quote};
use crate::error::{Error, Result};
use crate::partitioner::Partitioning;

pub(super) fn partitioning(options: &Options) -> Result<(Partitioning, Option<Error>)> {
    let named = options.partitioning.named.get()?;
    let class = options.partitioning.class.get()?;
    if let (Some(named), Some(class)) = (&named, &class)
        && discriminant(named) != discriminant(class)
    {
        return Err(invalid(format!(
            "partitioner={named:?} contradicts partitioner.class"
        )));
    }
    let chosen = named
        .or(class)
        .or_else(|| options.partitioning.typed.clone());
    if options.partitioning.ignore_keys.get()? == Some(true) {
        return match chosen {
            None | Some(Partitioning::IgnoreKeys) => Ok((Partitioning::IgnoreKeys, None)),
            Some(other) => Err(invalid(format!(
                "partitioner.ignore.keys=true contradicts partitioner={other:?}"
            ))),
        };
    }
    let refusal = options.librdkafka_key.filter(|_| chosen.is_none()).map(|key| {
        invalid(format!(
            "a record with a key needs a partitioner to be named: the settings use {key}, which only \
             librdkafka has, and librdkafka and Java put the same key in different partitions. \
             Add `partitioner=consistent_random` to keep keys where librdkafka puts them, \
             or `partitioner=murmur2_random` to put them where Java does"
        ))
    });
    Ok((chosen.unwrap_or_default(), refusal))
}

pub(super) fn preferred_rack(options: &PartitioningOptions) -> Result<Option<String>> {
    if options.is_rack_aware.get()? != Some(true) {
        return Ok(None);
    }
    let rack = options.rack.get()?.filter(|rack| !rack.trim().is_empty());
    let message = "partitioner.rack.aware=true needs client.rack, the broker.rack of the brokers near this producer";
    rack.map(Some).ok_or_else(|| invalid(message))
}

pub(super) fn pinned(options: &PartitioningOptions) -> Result<BTreeMap<String, u32>> {
    let listed = options.pinned.get()?.unwrap_or_default();
    let mut pins = BTreeMap::new();
    for (topic, count) in listed.into_iter().chain(options.added_pins.clone()) {
        let is_valid = (1..=i32::MAX as u32).contains(&count)
            && (1..=249).contains(&topic.len())
            && (topic.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !is_valid {
            return Err(invalid(format!(
                "partitioner.pinned.partitions={}:{count} is not valid: expected a topic and a \
                 count of 1 or more, such as orders:12",
                quote::id(&topic)
            )));
        }
        if *pins.entry(topic.clone()).or_insert(count) != count {
            return Err(invalid(format!(
                "partitioner.pinned.partitions gives {} two different counts",
                quote::id(&topic)
            )));
        }
    }
    Ok(pins)
}
