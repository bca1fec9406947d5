//! Kafka's primitive types, read from bytes that cannot be trusted.

use super::ErrorCode;
use super::api::Api;
use crate::error::{Error, ErrorKind, Result};

/// A cursor over one reply.
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    api_name: &'static str,
    version: i16,
    flexible: bool,
}

impl<'a> Reader<'a> {
    /// Steps over the response header.
    pub fn new(api: &Api, version: i16, frame: &'a [u8]) -> Result<Self> {
        let mut reader = Self::with_untagged_header(api, version, frame)?;
        reader.end_struct()?;
        Ok(reader)
    }

    /// Steps over a response header that is only a correlation id, whatever the version.
    pub fn with_untagged_header(api: &Api, version: i16, frame: &'a [u8]) -> Result<Self> {
        let mut reader = Self {
            rest: frame,
            api_name: api.name,
            version,
            flexible: version >= api.flexible_from,
        };
        reader.i32()?;
        Ok(reader)
    }

    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.truncated())
    }

    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self
            .rest
            .split_first_chunk()
            .ok_or_else(|| self.truncated())?;
        self.rest = rest;
        Ok(*bytes)
    }

    pub fn i16(&mut self) -> Result<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn error_code(&mut self) -> Result<ErrorCode> {
        self.i16().map(ErrorCode)
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>> {
        let len = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.i16()?).ok()
        };
        let Some(len) = len else { return Ok(None) };
        match str::from_utf8(self.take(len)?) {
            Ok(text) => Ok(Some(text)),
            Err(_) => Err(self.malformed("has a string that is not UTF-8")),
        }
    }

    /// A string, with null read as empty.
    pub fn string(&mut self) -> Result<&'a str> {
        Ok(self.nullable_string()?.unwrap_or_default())
    }

    /// The length of an array or of a byte string, with null read as empty.
    pub fn length(&mut self) -> Result<usize> {
        let len = if self.flexible {
            self.varint()?.saturating_sub(1)
        } else {
            usize::try_from(self.i32()?).unwrap_or(0)
        };
        // Every element takes at least a byte.
        if len > self.rest.len() {
            return Err(self.truncated());
        }
        Ok(len)
    }

    /// The vector grows only as elements are really read.
    pub fn array<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.length()?).map(|_| element(self)).collect()
    }

    pub fn skip_i32_array(&mut self) -> Result<()> {
        let len = self.length()?;
        self.take(len.saturating_mul(4)).map(drop)
    }

    /// Skips the tagged fields that end a struct in flexible versions.
    pub fn end_struct(&mut self) -> Result<()> {
        self.end_struct_with(|_, _| Ok(()))
    }

    /// Shows `field` each tagged field: its tag, and a reader over its bytes alone.
    pub fn end_struct_with(
        &mut self,
        mut field: impl FnMut(usize, &mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.varint()? {
            let tag = self.varint()?;
            let len = self.varint()?;
            let rest = self.take(len)?;
            field(tag, &mut Self { rest, ..*self })?;
        }
        Ok(())
    }

    #[cold]
    pub fn malformed(&self, fault: &str) -> Error {
        Error::new(
            ErrorKind::Protocol,
            format!("the {} v{} reply {fault}", self.api_name, self.version),
        )
    }

    fn truncated(&self) -> Error {
        self.malformed("is truncated")
    }

    fn varint(&mut self) -> Result<usize> {
        let mut value = 0u32;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            if shift == 28 && byte > 0x0f {
                break;
            }
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as usize);
            }
        }
        Err(self.malformed("has a varint of more than 32 bits"))
    }
}
