//! The bytes of a sealed batch, shared with sockets until the last reference goes.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::pool::{BOOKKEEPING, Buffer, Overdraft, SharedBuffer};

pub(crate) struct Storage {
    buffer: SharedBuffer,
    /// These bytes stand in for the buffer's, which stays charged for them.
    copy: Option<Arc<Copy>>,
    /// Room for a header, then the body. Beyond lie an earlier batch's bytes.
    len: usize,
}

/// A copy cannot wait for the pool, which the batch itself may have emptied.
struct Copy {
    bytes: Vec<u8>,
    _charge: Option<Overdraft>,
}

impl Storage {
    #[inline]
    pub fn pooled(buffer: Buffer, len: usize) -> Self {
        Self {
            buffer: SharedBuffer::new(buffer),
            copy: None,
            len,
        }
    }

    /// Some of its records, for a split. The pieces together take the place of the whole.
    pub fn piece(&self, bytes: Vec<u8>) -> Self {
        self.with_copy(bytes, None)
    }

    fn with_copy(&self, bytes: Vec<u8>, _charge: Option<Overdraft>) -> Self {
        Self {
            buffer: self.buffer.share(),
            len: bytes.len(),
            copy: Some(Arc::new(Copy { bytes, _charge })),
        }
    }

    /// Copies the bytes first if they are shared: a socket may be part way through them.
    #[inline]
    pub fn edit(&mut self, edit: impl FnOnce(&mut [u8])) {
        let own = match &mut self.copy {
            None => self.buffer.bytes_mut(),
            Some(copy) => Arc::get_mut(copy).map(|copy| &mut *copy.bytes),
        };
        match own {
            Some(bytes) => edit(&mut bytes[..self.len]),
            None => {
                let mut bytes = self.as_ref().to_vec();
                edit(&mut bytes);
                *self = self.with_copy(bytes, Some(self.buffer.get().overdraw(self.len)));
            }
        }
    }

    #[cfg(feature = "producer")]
    pub fn buffer(&self) -> &SharedBuffer {
        &self.buffer
    }

    /// Puts a header before `body` and a trailer behind it, and returns where the whole lies. If either
    /// has too little room, the batch is copied.
    pub fn surround(&mut self, body: Range<usize>, header: &[u8], trailer: &[u8]) -> Range<usize> {
        let end = body.end + trailer.len();
        let capacity =
            (self.copy.as_ref()).map_or(self.buffer.get().capacity(), |it| it.bytes.len());
        let Some(start) = body
            .start
            .checked_sub(header.len())
            .filter(|_| end <= capacity)
        else {
            *self = self.piece([header, &self.as_ref()[body], trailer].concat());
            return 0..self.len;
        };
        self.len = end;
        self.edit(|bytes| {
            bytes[start..body.start].copy_from_slice(header);
            bytes[body.end..].copy_from_slice(trailer);
        });
        start..end
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn share(&self) -> Bytes {
        Bytes::from_owner(Self {
            buffer: self.buffer.share(),
            copy: self.copy.clone(),
            len: self.len,
        })
    }

    /// Gives up the bytes, and goes on paying for the batch.
    pub fn into_bookkeeping(self) -> Overdraft {
        let buffer = self.buffer.get();
        buffer.overdraw(BOOKKEEPING.min(buffer.capacity()))
    }
}

impl AsRef<[u8]> for Storage {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &self.copy {
            None => &self.buffer.get().bytes()[..self.len],
            Some(copy) => &copy.bytes[..self.len],
        }
    }
}
