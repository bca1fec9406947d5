//! The bytes of a sealed batch, shared with sockets until the last reference goes.
#![forbid(unsafe_code)]

use bytes::Bytes;

use crate::pool::Buffer;
use crate::sync::Arc;

#[derive(Clone)]
pub(super) struct Storage {
    memory: Arc<Memory>,
    /// Room for a header, then the body. Beyond lie an earlier batch's bytes.
    len: usize,
}

enum Memory {
    Pooled(Buffer),
    /// Splitting cannot wait for the pool, which the batch itself may have emptied. A copy keeps
    /// its original charged to the budget instead, so that copies cannot pile up unseen.
    Copied {
        bytes: Vec<u8>,
        charge: Arc<Memory>,
    },
}

impl Storage {
    pub fn pooled(buffer: Buffer, len: usize) -> Self {
        Self {
            memory: Arc::new(Memory::Pooled(buffer)),
            len,
        }
    }

    /// Other bytes in place of these, outside the pool.
    pub fn replaced_by(&self, bytes: Vec<u8>) -> Self {
        let charge = match &*self.memory {
            Memory::Pooled(_) => self.memory.clone(),
            Memory::Copied { charge, .. } => charge.clone(),
        };
        Self {
            len: bytes.len(),
            memory: Arc::new(Memory::Copied { bytes, charge }),
        }
    }

    /// Copies the bytes first if they are shared: a socket may be part way through them.
    pub fn make_mut(&mut self) -> &mut [u8] {
        if Arc::get_mut(&mut self.memory).is_none() {
            *self = self.replaced_by(self.as_ref().to_vec());
        }
        match Arc::get_mut(&mut self.memory).expect("it is unshared now") {
            Memory::Pooled(buffer) => &mut buffer.bytes_mut()[..self.len],
            Memory::Copied { bytes, .. } => &mut bytes[..self.len],
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn share(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        match &*self.memory {
            Memory::Pooled(buffer) => &buffer.bytes()[..self.len],
            Memory::Copied { bytes, .. } => &bytes[..self.len],
        }
    }
}
