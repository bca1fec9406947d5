//! A record as the caller gives it: borrowed, and not yet encoded.

/// A record to append. It borrows its bytes, which are copied once, into the batch.
///
/// ```
/// use batchwright::{Header, Record};
///
/// let headers = [Header::new("trace-id", "7f3a")];
/// let record = Record::new("shipped").key("order-17").headers(&headers);
/// assert_eq!(record.key, Some(&b"order-17"[..]));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// The key. `None` is Kafka's null, which differs from an empty key.
    pub key: Option<&'a [u8]>,
    /// The value. `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order. Names may repeat.
    pub headers: &'a [Header<'a>],
    /// Milliseconds since the Unix epoch. `None` takes the time of the append.
    pub timestamp: Option<i64>,
    /// A partition that overrides the partitioner.
    pub partition: Option<u32>,
}

impl<'a> Record<'a> {
    /// A record with this value and no key.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            value: Some(value.as_ref()),
            ..Self::default()
        }
    }

    /// A record with a null value, which deletes `key` from a compacted topic.
    #[inline]
    pub fn tombstone(key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::default().key(key)
    }

    /// Sets the key.
    #[inline]
    #[must_use]
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Sets the headers.
    #[inline]
    #[must_use]
    pub fn headers(mut self, headers: &'a [Header<'a>]) -> Self {
        self.headers = headers;
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. A negative one is refused.
    #[inline]
    #[must_use]
    pub fn timestamp(mut self, unix_ms: i64) -> Self {
        self.timestamp = Some(unix_ms);
        self
    }

    /// Sends the record to this partition, whatever its key.
    #[inline]
    #[must_use]
    pub fn partition(mut self, partition: u32) -> Self {
        self.partition = Some(partition);
        self
    }
}

/// One header of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name, which Kafka calls the header's key.
    pub name: &'a str,
    /// The value. `None` is Kafka's null, which differs from an empty value.
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value.
    #[inline]
    pub fn new(name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self {
            name,
            value: Some(value.as_ref()),
        }
    }
}
