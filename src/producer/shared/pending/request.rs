//! One caller that waits for a topic's metadata.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::accumulator::host::Patience;
use crate::accumulator::host::Waiting;
use crate::error::Error;
use crate::producer::shared::routing::{Routed, Routing, Unroutable};
use crate::record::{Header, Record};
use crate::stops::Ticket;

pub(super) struct Request {
    pub topic: Arc<str>,
    pub purpose: Purpose,
    pub deadline: Instant,
    /// The limit that ends at `deadline`.
    pub timeout: Duration,
    pub waker: Waker,
}

pub(super) enum Purpose {
    Count,
    Send(WaitingRecord, Patience),
}

pub(super) enum Answer {
    Count(u32),
    Place(Waiting),
}

impl Request {
    pub fn new(topic: Arc<str>, purpose: Purpose, deadline: Instant, timeout: Duration) -> Self {
        Self {
            topic,
            purpose,
            deadline,
            timeout,
            waker: Waker::noop().clone(),
        }
    }

    /// How many partitions the topic must have.
    pub fn needs(&self) -> u32 {
        match &self.purpose {
            Purpose::Send(
                WaitingRecord {
                    routed: Some(Err(Unroutable::NeedsPartitions { needed, .. })),
                    ..
                },
                _,
            ) => *needed,
            _ => 1,
        }
    }
}

/// As much of a record as routing it takes, so that its caller can be given a place without being
/// polled. Otherwise one that is never polled again would hold up every partition.
pub(super) struct WaitingRecord {
    pub copy: Arc<RecordCopy>,
    pub routed: Option<Routed>,
    ticket: Option<Ticket>,
}

type Field = Option<Box<[u8]>>;

#[derive(Default)]
pub(super) struct RecordCopy {
    key: Field,
    value: Field,
    headers: Vec<(Box<str>, Field)>,
    timestamp: Option<i64>,
    partition: Option<u32>,
}

impl WaitingRecord {
    pub fn new(
        routing: &Routing,
        record: &Record<'_>,
        routed: Option<Routed>,
        ticket: Option<Ticket>,
    ) -> Self {
        let mut copy = RecordCopy {
            key: record.key.map(Box::from),
            partition: record.partition,
            ..RecordCopy::default()
        };
        if routing.runs_user_code() {
            let owned = |header: &Header<'_>| (header.name.into(), header.value.map(Box::from));
            copy.headers = record.headers.iter().map(owned).collect();
            (copy.value, copy.timestamp) = (record.value.map(Box::from), record.timestamp);
        }
        let copy = Arc::new(copy);
        Self {
            copy,
            routed,
            ticket,
        }
    }

    /// Its caller may not be polled before later sends have gone on, so this cannot be left to it.
    pub fn note_refusal(&self, topic: &str, error: &Error) {
        (self.ticket.iter()).for_each(|it| it.refuse(topic, self.copy.partition, error));
    }
}

impl RecordCopy {
    pub fn route(&self, routing: &Routing, count: u32) -> Routed {
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| Header {
            name,
            value: value.as_deref(),
        }));
        let record = Record {
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: &headers,
            timestamp: self.timestamp,
            partition: self.partition,
        };
        routing.target_for_another(&record, count)
    }
}
