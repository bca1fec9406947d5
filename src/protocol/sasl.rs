//! SaslHandshake and SaslAuthenticate: choosing a mechanism, and carrying its messages.

use bytes::Bytes;

use super::api;
use super::reader::Reader;
use super::writer::Writer;
use super::{ErrorCode, RequestHeader};
use crate::error::Result;

pub(crate) fn handshake_request(header: RequestHeader<'_>, mechanism: &str) -> Bytes {
    let mut writer = Writer::new(&api::SASL_HANDSHAKE, header, 2 + mechanism.len());
    writer.string(mechanism);
    writer.finish()
}

#[cfg(feature = "sasl")]
pub(crate) fn authenticate_request(header: RequestHeader<'_>, message: &[u8]) -> Bytes {
    let mut writer = Writer::new(&api::SASL_AUTHENTICATE, header, 6 + message.len());
    writer.length(message.len());
    writer.raw(message);
    writer.finish()
}

pub(crate) struct HandshakeResponse<'a> {
    pub error: ErrorCode,
    /// Those that the listener has enabled.
    pub mechanisms: Vec<&'a str>,
}

impl<'a> HandshakeResponse<'a> {
    pub fn decode(frame: &'a [u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&api::SASL_HANDSHAKE, version, frame)?;
        Ok(Self {
            error: reader.error_code()?,
            mechanisms: reader.array(Reader::string)?,
        })
    }
}

/// Not `Debug`: a mechanism's messages are derived from secrets.
#[cfg(feature = "sasl")]
pub(crate) struct AuthenticateResponse<'a> {
    pub error: ErrorCode,
    pub error_message: Option<&'a str>,
    pub message: &'a [u8],
    /// Zero if the session never expires.
    pub session_lifetime_ms: i64,
}

#[cfg(feature = "sasl")]
impl<'a> AuthenticateResponse<'a> {
    pub fn decode(frame: &'a [u8], version: i16) -> Result<Self> {
        let mut reader = Reader::new(&api::SASL_AUTHENTICATE, version, frame)?;
        let response = Self {
            error: reader.error_code()?,
            error_message: reader.nullable_string()?,
            message: reader.length().and_then(|len| reader.take(len))?,
            session_lifetime_ms: if version >= 1 { reader.i64()? } else { 0 },
        };
        reader.end_struct()?;
        Ok(response)
    }
}
