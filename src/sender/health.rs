//! Health checks. Each asks the cluster afresh about its topics, and waits to hear from their leaders. It
//! leaves the topics in use alone, and never lets a broker create one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backoff::Retry;
use super::brokers::{BrokerId, Brokers, Purpose, Question};
use super::context::Context;
use super::verdict;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ErrorCode, MetadataResponse};

/// A caller's question.
pub(crate) struct HealthCheck {
    pub topics: Vec<Arc<str>>,
    pub until: Instant,
    /// The limit that ends at `until`.
    pub timeout: Duration,
    pub answer: Box<dyn FnOnce(Result<()>) + Send>,
}

struct Pending {
    check: HealthCheck,
    /// Only a request with a higher serial was made after it began.
    serial: u64,
    /// What the latest reply said: the leaders, or why there are none yet.
    found: Option<Result<BTreeSet<BrokerId>>>,
}

#[derive(Default)]
pub(super) struct Health {
    pending: Vec<Pending>,
    /// Replies in a row that have left a check open.
    retry: Retry,
}

impl Health {
    pub fn add(&mut self, check: HealthCheck, cx: &mut Context) {
        let (serial, found) = (cx.serial(), None);
        self.pending.push(Pending {
            check,
            serial,
            found,
        });
        self.retry = Retry::default();
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let retry_at = self.retry.at.filter(|_| !self.pending.is_empty());
        self.pending.iter().map(|it| it.check.until).chain(retry_at)
    }

    /// Answers the checks for which `judge` has a result.
    fn answer(&mut self, mut judge: impl FnMut(&mut Pending) -> Option<Result<()>>) {
        for mut pending in std::mem::take(&mut self.pending) {
            match judge(&mut pending) {
                Some(result) => (pending.check.answer)(result),
                None => self.pending.push(pending),
            }
        }
    }

    /// The cluster keeps turning us away.
    pub fn fail_all(&mut self, error: &Error) {
        self.answer(|_| Some(Err(error.clone())));
    }

    /// Answers what can be answered, and makes one request for all the rest.
    pub fn advance(&mut self, brokers: &mut Brokers, cx: &mut Context) {
        self.answer(|it| it.judge(brokers, cx));
        if self.pending.is_empty() || !self.retry.is_due(cx.now) {
            return;
        }
        let is_same = |it: &Purpose| matches!(it.question(), Some(Question::Health(_)));
        if let Some(id) = brokers.choose(is_same, cx) {
            let topics = BTreeSet::from_iter(self.pending.iter().flat_map(|it| &it.check.topics));
            let topics = topics.into_iter().cloned().collect();
            let channel = brokers.channel(id).expect("it can take a request");
            channel.send_metadata(Question::Health(cx.serial()), topics, cx);
        }
    }

    pub fn on_reply(
        &mut self,
        serial: u64,
        reply: &MetadataResponse,
        brokers: &mut Brokers,
        cx: &mut Context,
    ) {
        self.answer(|pending| {
            if pending.serial > serial {
                return None;
            }
            let found = find_leaders(&pending.check.topics, reply, brokers, cx);
            // A leader may be about to be chosen. Nothing else that is amiss mends itself.
            let is_final = |error: &Error| error.kind() != ErrorKind::Broker;
            let refusal = found.as_ref().err().filter(|it| is_final(it)).cloned();
            pending.found = Some(found);
            refusal.map(Err)
        });
        if self.pending.iter().all(|it| it.found.is_some()) {
            cx.back_off(&mut self.retry);
        }
    }
}

impl Pending {
    fn judge(&self, brokers: &mut Brokers, cx: &mut Context) -> Option<Result<()>> {
        let mut obstacle = None;
        if let Some(Ok(leaders)) = &self.found {
            for &id in leaders {
                brokers.connect(id, cx);
                // An open connection proves nothing: the broker may be frozen.
                let is_alive =
                    (brokers.channel(id)).is_some_and(|it| it.shows_life_since(self.serial, cx));
                obstacle = obstacle.or(match brokers.listed(id) {
                    Some(broker) if is_alive && broker.works() => None,
                    Some(broker) => Some(broker.trouble()),
                    None => Some(Error::new(
                        ErrorKind::Broker,
                        "a leader has left the cluster",
                    )),
                });
            }
            if obstacle.is_none() {
                return Some(Ok(()));
            }
        }
        if cx.now < self.check.until {
            return None;
        }
        let cause = (obstacle.or_else(|| brokers.unreachable(cx)))
            .or_else(|| self.found.clone()?.err())
            .unwrap_or_else(|| Error::new(ErrorKind::TimedOut, "no broker has answered"));
        let (timeout, message) = (self.check.timeout, cause.message());
        let message = format!("the health check did not pass within {timeout:?}: {message}");
        Some(Err(cause.with_message(message)))
    }
}

/// An error of kind `Broker` if it is worth asking again.
fn find_leaders(
    topics: &[Arc<str>],
    reply: &MetadataResponse,
    brokers: &mut Brokers,
    cx: &mut Context,
) -> Result<BTreeSet<BrokerId>> {
    let not_yet = |message: String| Error::new(ErrorKind::Broker, message);
    if reply.error != ErrorCode::NONE || reply.brokers.is_empty() {
        return Err(not_yet(format!(
            "the cluster named no broker: {}",
            reply.error
        )));
    }
    let mut leaders = BTreeSet::new();
    for name in topics {
        let topic = reply.topic(name).map_err(|code| {
            let error = verdict::of_topic(name, code);
            let is_missing = code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
            match error.kind() == ErrorKind::UnknownTopic && !is_missing {
                true => error.with_kind(ErrorKind::Broker),
                false => error,
            }
        })?;
        for (index, partition) in topic.partitions.iter().enumerate() {
            let leader = (partition.leader).filter(|&id| brokers.learn(id, &reply.brokers, cx));
            let leader = leader.ok_or_else(|| not_yet(format!("{name}-{index} has no leader")))?;
            leaders.insert(BrokerId::Node(leader));
        }
    }
    Ok(leaders)
}
