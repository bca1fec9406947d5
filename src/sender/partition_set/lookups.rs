//! Requests about logs: one of each kind at a time for a leader, and each for all the partitions
//! that need it. A partition stays in line until it has its answer, so a lost request is made again.

use std::collections::BTreeSet;
use std::time::Duration;

use super::table::Table;
use crate::protocol::{
    ErrorCode, FetchRequest, ListOffsetsRequest, LogAnswer, LogExtent, LogPartition, LogResponse,
};
use crate::sender::brokers::{BrokerId, Lookup, Purpose, Question};
use crate::sender::partition::{Need, Scope};

/// How long a broker may take to gather a Fetch's records: Java's default.
const FETCH_WAIT: Duration = Duration::from_millis(500);

/// Makes the lookups that the leader's partitions need, as far as its connections can take them.
pub(super) fn request(leader: BrokerId, table: &mut Table, scope: &mut Scope) {
    for lookup in Lookup::ALL {
        let has_lingering = lookup == Lookup::Floor && !table.leaders[&leader].lingering.is_empty();
        if !has_lingering && table.peek(leader, Need::Look(lookup), scope).is_none() {
            continue;
        }
        let to = match lookup.reads_records() {
            true => scope.brokers.connect_reader(leader, &mut scope.cx),
            false => leader,
        };
        let is_free = scope.brokers.channel(to).is_some_and(|it| {
            let is_asked = it.awaited().any(|it| it.lookup() == Some(lookup));
            !is_asked && !it.is_unidentified && it.can_take_request(&scope.cx)
        });
        if is_free {
            let slots = take_line(leader, lookup, table, scope);
            send(to, lookup, slots, table, scope);
            table.refresh(scope);
        }
    }
}

fn take_line(leader: BrokerId, lookup: Lookup, table: &mut Table, scope: &mut Scope) -> Vec<usize> {
    let mut slots = Vec::new();
    while let Some((slot, _)) = table.peek(leader, Need::Look(lookup), scope) {
        table.serve(leader, Need::Look(lookup));
        slots.push(slot);
    }
    if lookup == Lookup::Floor {
        let lingering = &mut table.leaders.get_mut(&leader).expect("it leads").lingering;
        let lingering = std::mem::take(lingering).into_iter();
        slots.extend(lingering.filter(|&slot| {
            table.contains(slot)
                && table[slot].leadership().leader == Some(leader)
                && table[slot].could_use_floor(scope.cx.now, scope)
        }));
        slots.sort_unstable();
        slots.dedup();
    } else if !slots.is_empty() {
        // The first can take all the room in a reply, so they take turns at being first.
        slots.rotate_left(1);
    }
    slots
}

fn send(to: BrokerId, lookup: Lookup, slots: Vec<usize>, table: &mut Table, scope: &mut Scope) {
    if slots.is_empty() {
        return;
    }
    let serial = scope.cx.serial();
    let ask = |&slot: &usize| table.edit(slot).ask(lookup, serial, scope);
    let positions = Vec::from_iter(slots.iter().map(ask));
    let partitions = slots.iter().zip(positions).map(|(&slot, position)| {
        let partition = &table[slot];
        LogPartition {
            topic: partition.id().topic(),
            index: partition.id().index() as i32,
            leader_epoch: partition.leadership().leader_epoch,
            position,
        }
    });
    let mut partitions = Vec::from_iter(partitions);
    let first = partitions[0].topic;
    partitions.sort_by_key(|it| (it.topic != first, it.topic));

    let Scope { cx, brokers, .. } = scope;
    let channel = brokers.channel(to).expect("it can take a request");
    let version = match lookup {
        Lookup::Topic => {
            let topics = BTreeSet::from_iter(partitions.iter().map(|it| it.topic));
            let topics = topics.into_iter().map(Into::into).collect();
            return channel.send_metadata(Question::SameTopic, topics, cx);
        }
        Lookup::Batches => channel.versions.fetch,
        Lookup::Floor | Lookup::End | Lookup::Start | Lookup::Timestamp => {
            channel.versions.list_offsets
        }
    };
    let Some(version) = version else {
        cx.has_work = true;
        for slot in slots {
            let answer = LogAnswer::Refused(ErrorCode::UNSUPPORTED_VERSION);
            table.edit(slot).on_log_answer(serial, answer, scope);
        }
        return;
    };
    let fetch = FetchRequest {
        partitions: &partitions,
        max_bytes: channel.fetch_bytes(),
        max_wait_ms: FETCH_WAIT.min(cx.config.request_timeout / 2).as_millis() as i32,
    };
    let list_offsets = ListOffsetsRequest {
        partitions: &partitions,
        extent: match lookup {
            // What is not replicated can be lost, and its offsets given again.
            Lookup::Floor => LogExtent::Replicated,
            // Only a leader answers this, and a follower that lags would have given the end.
            Lookup::Start => LogExtent::Replicated,
            _ => LogExtent::Whole,
        },
    };
    let purpose = Purpose::Log {
        lookup,
        serial,
        slots,
    };
    channel.send(version, purpose, cx, |header| match lookup {
        Lookup::Batches => vec![fetch.encode(header).into()],
        _ => vec![list_offsets.encode(header).into()],
    });
}

/// Gives each partition that was asked about its answer.
pub(in crate::sender) fn on_looked_up(
    (serial, slots): (u64, &[usize]),
    reply: &LogResponse<'_>,
    table: &mut Table,
    scope: &mut Scope,
) {
    for &slot in slots {
        // The topic may have been forgotten meanwhile.
        if table.contains(slot) {
            let partition = table.edit(slot);
            let answer = reply.answer(partition.id().topic(), partition.id().index() as i32);
            partition.on_log_answer(serial, answer, scope);
        }
    }
}
