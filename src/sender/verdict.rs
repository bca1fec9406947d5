//! What each error code means for a batch, or for a topic.

use crate::error::{Error, ErrorKind};
use crate::protocol::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Stored,
    /// An earlier attempt was stored, at an offset that the broker no longer knows.
    StoredEarlier,
    Retry {
        may_be_written: bool,
        refresh: bool,
    },
    /// Damage on the way is cured by a retry. Brokers before 2.4 also say this of invalid records.
    Corrupt,
    TooLarge,
    /// The stamp does not fit the broker's memory of this producer.
    StampRefused,
    /// The broker has no such memory.
    ProducerUnknown,
    /// Not written, and not worth another attempt.
    Final(ErrorKind),
    /// As `Final`, and the producer id is of no further use.
    ProducerRefused,
    /// Not worth another attempt, and it may have been written.
    Unknown,
}

pub(super) fn of(code: ErrorCode) -> Verdict {
    let retry = |may_be_written, refresh| Verdict::Retry {
        may_be_written,
        refresh,
    };
    match code {
        ErrorCode::NONE => Verdict::Stored,
        ErrorCode::DUPLICATE_SEQUENCE_NUMBER => Verdict::StoredEarlier,

        ErrorCode::REQUEST_TIMED_OUT | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
            retry(true, false)
        }
        // These are also sent when the partition is lost between the append and its replication.
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::KAFKA_STORAGE_ERROR
        | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        | ErrorCode::NETWORK_EXCEPTION => retry(true, true),
        ErrorCode::LEADER_NOT_AVAILABLE
        | ErrorCode::BROKER_NOT_AVAILABLE
        | ErrorCode::REPLICA_NOT_AVAILABLE
        | ErrorCode::LISTENER_NOT_FOUND
        | ErrorCode::FENCED_LEADER_EPOCH
        | ErrorCode::UNKNOWN_TOPIC_ID
        | ErrorCode::INCONSISTENT_TOPIC_ID => retry(false, true),
        ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::NOT_COORDINATOR
        | ErrorCode::UNKNOWN_LEADER_EPOCH
        | ErrorCode::OFFSET_NOT_AVAILABLE
        | ErrorCode::THROTTLING_QUOTA_EXCEEDED => retry(false, false),

        ErrorCode::CORRUPT_MESSAGE => Verdict::Corrupt,
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => Verdict::TooLarge,

        ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::INVALID_PRODUCER_EPOCH => {
            Verdict::StampRefused
        }
        ErrorCode::UNKNOWN_PRODUCER_ID => Verdict::ProducerUnknown,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING | ErrorCode::PRODUCER_FENCED => {
            Verdict::ProducerRefused
        }

        ErrorCode::INVALID_RECORD | ErrorCode::INVALID_TIMESTAMP => {
            Verdict::Final(ErrorKind::InvalidRecord)
        }
        ErrorCode::INVALID_TOPIC_EXCEPTION => Verdict::Final(ErrorKind::InvalidTopic),
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            Verdict::Final(ErrorKind::Authorization)
        }
        ErrorCode::INVALID_REQUIRED_ACKS
        | ErrorCode::UNSUPPORTED_VERSION
        | ErrorCode::INVALID_REQUEST
        | ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT
        | ErrorCode::POLICY_VIOLATION
        | ErrorCode::INVALID_TXN_STATE
        | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
        | ErrorCode::TRANSACTION_ABORTABLE => Verdict::Final(ErrorKind::Broker),

        _ => Verdict::Unknown,
    }
}

/// For a Metadata reply that does not describe the topic. Of kind `UnknownTopic` if that may change.
pub(super) fn of_topic(name: &str, code: ErrorCode) -> Error {
    let (kind, state) = match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            (ErrorKind::Authorization, "is denied to this user")
        }
        ErrorCode::INVALID_TOPIC_EXCEPTION => (ErrorKind::InvalidTopic, "is not allowed"),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => (ErrorKind::UnknownTopic, "does not exist"),
        _ => (ErrorKind::UnknownTopic, "is not available"),
    };
    Error::new(kind, format!("topic {name} {state}: {code}")).with_broker_code(code.0)
}
