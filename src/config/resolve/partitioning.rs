//! How keys find their partitions, and the rule that they never move silently.

use std::collections::BTreeMap;
use std::mem::discriminant;

use crate::config::given::Value;
use crate::config::{ConfigBuilder, invalid};
use crate::error::{Error, Result};
use crate::partitioner::Partitioning;

pub(super) fn partitioning(builder: &ConfigBuilder) -> Result<(Partitioning, Option<Error>)> {
    let given = &builder.given;
    let choices = [
        ("murmur2_random", Partitioning::Murmur2Random),
        ("consistent_random", Partitioning::ConsistentRandom),
        ("jump", Partitioning::Jump),
        ("random", Partitioning::IgnoreKeys),
    ];
    let named = given.read("partitioner", |value| match value.word() {
        "consistent" | "murmur2" => Err(invalid(format!(
            "{value}, which puts all records without a key in one partition, is not supported; \
             {value}_random puts keys in the same partitions"
        ))),
        "fnv1a" | "fnv1a_random" => Err(unsupported(value)),
        _ => value.choice(&choices),
    })?;
    let class = given.read("partitioner.class", java_class)?;
    if let (Some(named), Some(class)) = (&named, &class)
        && discriminant(named) != discriminant(class)
    {
        return Err(invalid(format!(
            "partitioner={named:?} contradicts partitioner.class"
        )));
    }
    let chosen = named.or(class).or_else(|| builder.partitioning.clone());
    if given.read("partitioner.ignore.keys", Value::boolean)? == Some(true) {
        return match chosen {
            None | Some(Partitioning::IgnoreKeys) => Ok((Partitioning::IgnoreKeys, None)),
            Some(other) => Err(invalid(format!(
                "partitioner.ignore.keys=true contradicts partitioner={other:?}"
            ))),
        };
    }
    let refusal = builder.librdkafka_key.filter(|_| chosen.is_none()).map(|key| {
        invalid(format!(
            "a record with a key needs a partitioner to be named: the settings use {key}, which only \
             librdkafka has, and librdkafka and Java put the same key in different partitions. \
             Add `partitioner=consistent_random` to keep keys where librdkafka puts them, \
             or `partitioner=murmur2_random` to put them where Java does"
        ))
    });
    Ok((chosen.unwrap_or_default(), refusal))
}

pub(super) fn pinned(value: &Value) -> Result<BTreeMap<String, u32>> {
    let mut pins = BTreeMap::new();
    for entry in value
        .word()
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
    {
        let pin = entry.split_once(':').and_then(|(topic, count)| {
            let count = count
                .trim()
                .parse::<i32>()
                .ok()
                .filter(|&count| count > 0)?;
            Some((topic.trim(), count as u32))
        });
        let is_topic = |topic: &str| {
            (1..=249).contains(&topic.len())
                && topic
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let (topic, count) = pin.filter(|(topic, _)| is_topic(topic)).ok_or_else(|| {
            value.expected("topic:count pairs with counts of 1 or more, such as orders:12,clicks:6")
        })?;
        if pins
            .insert(topic.to_owned(), count)
            .is_some_and(|earlier| earlier != count)
        {
            return Err(invalid(format!(
                "{} gives {topic} two different counts",
                value.key
            )));
        }
    }
    Ok(pins)
}

fn java_class(value: &Value) -> Result<Partitioning> {
    match value
        .word()
        .strip_prefix("org.apache.kafka.clients.producer.")
    {
        Some("internals.DefaultPartitioner") => Ok(Partitioning::Murmur2Random),
        // Both spread records evenly whatever their keys. Here that is done a batch at a time.
        Some("UniformStickyPartitioner" | "RoundRobinPartitioner") => Ok(Partitioning::IgnoreKeys),
        _ => Err(unsupported(value)),
    }
}

fn unsupported(value: &Value) -> Error {
    invalid(format!(
        "{value} is not built in; implement the Partitioner trait and give it to ConfigBuilder::partitioner"
    ))
}
