//! The Kafka requests that a producer needs, for brokers 2.1 to 4.4.
//!
//! A request is encoded as a whole frame, length first. A reply is decoded from a frame that
//! [`FrameSplitter`] has cut from the stream: the length is gone and the correlation id comes
//! first. No decoder reserves memory on the word of a count in the reply.

mod api;
mod api_versions;
mod error_code;
mod frame;
mod init_producer_id;
mod log;
mod metadata;
mod offsets;
mod produce;
mod reader;
pub(crate) mod sasl;
#[cfg(test)]
mod tests;
mod transactions;
mod writer;

pub(crate) use api::{FeatureLevel, RequestHeader, TransactionVersions, Versions};
pub(crate) use api_versions::{ApiVersionsRequest, BrokerCheck, Negotiation};
pub use error_code::ErrorCode;
pub(crate) use frame::{FrameSplitter, MAX_REPLY_LEN, correlation_id};
pub(crate) use init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
pub(crate) use log::{
    FetchRequest, LOG_END, LOG_START, ListOffsetsRequest, LogAnswer, LogExtent, LogPartition,
    LogResponse, LoggedBatch,
};
pub(crate) use metadata::{Broker, MetadataRequest, MetadataResponse, TopicId, TopicMetadata};
pub use offsets::{ConsumerGroup, NextOffset};
pub(crate) use produce::{
    PartitionResponse, ProduceBatch, ProduceRequest, ProduceResponse, TopicRef, batch_framing_len,
    request_framing_len,
};
pub use transactions::TransactionApi;
pub(crate) use transactions::{
    Identity, TransactionProtocol, TransactionRequest, TransactionResponse,
};
