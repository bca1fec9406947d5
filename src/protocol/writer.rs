//! Kafka's primitive types, written.

use bytes::{BufMut, Bytes};

use super::api::{Api, RequestHeader};

/// Builds one request frame.
pub(super) struct Writer {
    frame: Vec<u8>,
    flexible: bool,
}

impl Writer {
    /// Starts a frame, with room for about `body_len` bytes after the header.
    pub fn new(api: &Api, header: RequestHeader<'_>, body_len: usize) -> Self {
        debug_assert!(api.versions.contains(&header.version), "{api:?}");
        let mut writer = Self {
            frame: Vec::with_capacity(16 + header.client_id.len() + body_len),
            flexible: false,
        };
        writer.i32(0);
        writer.i16(api.key);
        writer.i16(header.version);
        writer.i32(header.correlation_id);
        // The client id keeps its two-byte length in flexible versions too.
        writer.string(header.client_id);
        writer.flexible = header.version >= api.flexible_from;
        writer.end_struct();
        writer
    }

    pub fn position(&self) -> usize {
        self.frame.len()
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.frame.extend_from_slice(bytes);
    }

    pub fn bool(&mut self, value: bool) {
        self.frame.push(value.into());
    }

    pub fn i16(&mut self, value: i16) {
        self.frame.put_i16(value);
    }

    pub fn i32(&mut self, value: i32) {
        self.frame.put_i32(value);
    }

    pub fn i64(&mut self, value: i64) {
        self.frame.put_i64(value);
    }

    /// Text beyond the 32,767 bytes that the protocol can carry is cut, so the frame stays valid.
    pub fn string(&mut self, text: &str) {
        let mut len = text.len().min(i16::MAX as usize);
        while !text.is_char_boundary(len) {
            len -= 1;
        }
        if self.flexible {
            self.varint(len + 1);
        } else {
            self.i16(len as i16);
        }
        self.raw(&text.as_bytes()[..len]);
    }

    pub fn nullable_string(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.string(text),
            None if self.flexible => self.varint(0),
            None => self.i16(-1),
        }
    }

    /// The length of an array or of a byte string.
    pub fn length(&mut self, len: usize) {
        if self.flexible {
            self.varint(len + 1);
        } else {
            self.i32(len as i32);
        }
    }

    /// An array of topics, each with an array of the neighbouring `items` that have that `topic`.
    pub fn by_topic<T>(
        &mut self,
        items: &[T],
        topic: impl Fn(&T) -> &str,
        write: impl Fn(&mut Self, &T),
    ) {
        let topics = || items.chunk_by(|a, b| topic(a) == topic(b));
        self.length(topics().count());
        for items in topics() {
            self.string(topic(&items[0]));
            self.length(items.len());
            items.iter().for_each(|item| write(self, item));
            self.end_struct();
        }
    }

    /// In flexible versions, an empty list of tagged fields.
    pub fn end_struct(&mut self) {
        if self.flexible {
            self.varint(0);
        }
    }

    /// Ends the body and fills in the frame's length.
    pub fn finish(self) -> Bytes {
        self.finish_around(0)
    }

    /// The same, for a frame that will have `spliced_len` more bytes put into it as it is sent.
    pub fn finish_around(mut self, spliced_len: usize) -> Bytes {
        self.end_struct();
        let len = self.frame.len() - 4 + spliced_len;
        debug_assert!(i32::try_from(len).is_ok());
        self.frame[..4].copy_from_slice(&(len as i32).to_be_bytes());
        self.frame.into()
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.frame.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.frame.push(value as u8);
    }
}
