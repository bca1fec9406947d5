//! A record that owns its bytes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::record::{Header, Record};

type HeaderList<'a> = Vec<Header<'a>>;

self_cell::self_cell! {
    /// A [`Record`] borrows a list of headers that borrow in turn, so that list is kept ready.
    struct Headers {
        owner: Vec<(String, Option<Vec<u8>>)>,
        #[covariant]
        dependent: HeaderList,
    }
}

/// A record and its topic that borrow nothing, to pass through channels and into spawned tasks.
///
/// The key and the value are taken from a `String`, a `Vec<u8>`, [`Bytes`] or a literal without
/// copying, and a clone shares them. Every send takes [`as_record`](Self::as_record), so a record
/// that is refused is still yours. A [`TrackedSink`](super::TrackedSink) takes it whole, and hands
/// it back if it is refused.
///
/// ```no_run
/// # async fn example(producer: batchwright::Producer) {
/// use batchwright::OwnedRecord;
///
/// let owned = OwnedRecord::new("orders", "shipped").key(format!("order-{}", 17));
/// tokio::spawn(async move { producer.enqueue_async(owned.topic(), owned.as_record()).await });
/// # }
/// ```
#[derive(Clone)]
pub struct OwnedRecord {
    topic: Cow<'static, str>,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Option<Arc<Headers>>,
    timestamp: Option<i64>,
    partition: Option<u32>,
}

impl OwnedRecord {
    /// A record with this value and no key.
    pub fn new(topic: impl Into<Cow<'static, str>>, value: impl Into<Bytes>) -> Self {
        Self::with_value(topic.into(), Some(value.into()))
    }

    /// A record with a null value, which deletes `key` from a compacted topic.
    pub fn tombstone(topic: impl Into<Cow<'static, str>>, key: impl Into<Bytes>) -> Self {
        Self::with_value(topic.into(), None).key(key)
    }

    /// With no topic.
    pub(crate) fn copy_of(record: &Record<'_>) -> Self {
        Self {
            key: record.key.map(Bytes::copy_from_slice),
            timestamp: record.timestamp,
            partition: record.partition,
            ..Self::with_value("".into(), record.value.map(Bytes::copy_from_slice))
        }
        .headers(record.headers)
    }

    fn with_value(topic: Cow<'static, str>, value: Option<Bytes>) -> Self {
        Self {
            topic,
            key: None,
            value,
            headers: None,
            timestamp: None,
            partition: None,
        }
    }

    /// Sets the key.
    #[must_use]
    pub fn key(mut self, key: impl Into<Bytes>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets the headers to a copy of these.
    #[must_use]
    pub fn headers(mut self, headers: &[Header<'_>]) -> Self {
        let copy = |header: &Header<'_>| (header.name.into(), header.value.map(Vec::from));
        self.headers = (!headers.is_empty()).then(|| {
            Arc::new(Headers::new(headers.iter().map(copy).collect(), |copies| {
                let headers = copies.iter().map(|(name, value)| Header {
                    name,
                    value: value.as_deref(),
                });
                headers.collect()
            }))
        });
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. A negative one is refused.
    #[must_use]
    pub fn timestamp(mut self, unix_ms: i64) -> Self {
        self.timestamp = Some(unix_ms);
        self
    }

    /// Sends the record to this partition, whatever its key.
    #[must_use]
    pub fn partition(mut self, partition: u32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// The topic.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The record, to send or to look at. It copies nothing.
    #[inline]
    pub fn as_record(&self) -> Record<'_> {
        Record {
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: (self.headers.as_ref()).map_or(&[], |it| it.borrow_dependent()),
            timestamp: self.timestamp,
            partition: self.partition,
        }
    }
}

impl PartialEq for OwnedRecord {
    fn eq(&self, other: &Self) -> bool {
        self.topic == other.topic && self.as_record() == other.as_record()
    }
}

impl Eq for OwnedRecord {}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedRecord")
            .field("topic", &self.topic)
            .field("key", &self.key)
            .field("value", &self.value)
            .field("headers", &self.as_record().headers)
            .field("timestamp", &self.timestamp)
            .field("partition", &self.partition)
            .finish()
    }
}
