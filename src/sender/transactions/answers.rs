//! What each error code from a coordinator means, and how to tell the user of it.

use super::machine::Answer;
use crate::config::TransactionConfig;
use crate::error::{Error, ErrorKind};
use crate::protocol::{ErrorCode, TransactionApi, TransactionResponse};

/// The consumer can join its group again, and read on from the last commit.
const MEMBERSHIP_CHANGED: [ErrorCode; 5] = [
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::STALE_MEMBER_EPOCH,
    ErrorCode::REBALANCE_IN_PROGRESS,
];

/// What passes by itself. Each can also follow a write to the coordinator's log.
const PASSING: [ErrorCode; 14] = [
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::THROTTLING_QUOTA_EXCEEDED,
    // Kafka turns these into the first two, and other brokers pass them on.
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::BROKER_NOT_AVAILABLE,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::KAFKA_STORAGE_ERROR,
];

pub(super) fn is_passing(code: ErrorCode) -> bool {
    PASSING.contains(&code)
}

pub(super) fn of(api: TransactionApi, reply: &TransactionResponse) -> Answer {
    match reply.error {
        ErrorCode::NONE => Answer::Done(reply.identity),
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => Answer::NotYet,
        code if is_passing(code) => Answer::Unsure,
        ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::PRODUCER_FENCED => Answer::EpochRefused,
        ErrorCode::INVALID_TXN_STATE => Answer::WrongState,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => Answer::Forgotten,
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::UNSUPPORTED_VERSION
        | ErrorCode::INVALID_REQUEST
        | ErrorCode::TRANSACTION_ABORTABLE => Answer::Refused,
        // Nothing says that a commit which met an unforeseen error has not been logged.
        _ if api == TransactionApi::End => Answer::Unsure,
        _ => Answer::Refused,
    }
}

/// Whether the coordinator may be another broker by now.
pub(super) fn has_moved(code: ErrorCode) -> bool {
    [
        ErrorCode::COORDINATOR_NOT_AVAILABLE,
        ErrorCode::NOT_COORDINATOR,
        ErrorCode::REQUEST_TIMED_OUT,
        ErrorCode::LEADER_NOT_AVAILABLE,
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::KAFKA_STORAGE_ERROR,
    ]
    .contains(&code)
}

/// `said` names the broker and the request, and `group` is the one that the request was about.
pub(super) fn explain(
    said: &str,
    reply: &TransactionResponse,
    config: &TransactionConfig,
    group: Option<&str>,
) -> Error {
    let (code, topic) = (reply.error, reply.topic.as_deref().unwrap_or_default());
    let (id, name) = (&config.id, group.unwrap_or_default());
    let denied = |need| (ErrorKind::Authorization, format!("; it needs {need}"));
    let (kind, hint) = match code {
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            denied(format!("Write on the transactional id {id}"))
        }
        ErrorCode::GROUP_AUTHORIZATION_FAILED => denied(format!("Read on the group {name}")),
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            let operation = group.map_or("Write", |_| "Read");
            denied(format!("{operation} on the topic {topic}"))
        }
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => denied("IdempotentWrite on the cluster".into()),
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => (
            ErrorKind::Config,
            format!(
                "; transaction.timeout.ms={} is above the broker's transaction.max.timeout.ms",
                config.timeout.as_millis()
            ),
        ),
        ErrorCode::INVALID_TXN_STATE => (
            ErrorKind::Broker,
            format!(
                "; the coordinator has ended the transaction, as it does after \
                 transaction.timeout.ms={}",
                config.timeout.as_millis()
            ),
        ),
        _ if MEMBERSHIP_CHANGED.contains(&code) => (
            ErrorKind::Broker,
            format!("; the consumer's membership of the group {name} has changed or ended"),
        ),
        _ if !topic.is_empty() => (ErrorKind::Broker, format!(" for the topic {topic}")),
        _ => (ErrorKind::Broker, String::new()),
    };
    let error = Error::new(kind, format!("{said} with {code}{hint}")).with_broker_code(code.0);
    match MEMBERSHIP_CHANGED.contains(&code) {
        true => error.with_retriable(true),
        false => error,
    }
}
