//! A record as a test reads it back.

use bytes::Bytes;

use crate::record::DecodedBatch;

/// A record in a [`FakeCluster`](super::FakeCluster)'s log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// The partition.
    pub partition: u32,
    /// The offset in that partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The key, or `None` for null.
    pub key: Option<Bytes>,
    /// The value, or `None` for a tombstone.
    pub value: Option<Bytes>,
    /// Each header's name and value, in order.
    pub headers: Vec<(String, Option<Bytes>)>,
}

pub fn decode(partition: u32, base_offset: i64, batch: &[u8]) -> Vec<StoredRecord> {
    let batch = DecodedBatch::parse(batch).expect("it was decoded before it was stored");
    let copy = |field: Option<&[u8]>| field.map(Bytes::copy_from_slice);
    let records = batch.iter().zip(base_offset..);
    let records = records.map(|(record, offset)| StoredRecord {
        partition,
        offset,
        timestamp: record.timestamp,
        key: copy(record.key),
        value: copy(record.value),
        headers: (record.headers().map(|it| (it.name.into(), copy(it.value)))).collect(),
    });
    records.collect()
}
