//! How a user describes a batch's bytes, and the framings that ship.

use crate::accumulator::scratch::Refusal;
use crate::record::varint;

/// Decides a batch's bytes: what goes round each item, and what goes round them all.
///
/// ```text
/// header | before item after | separator | before item after | trailer
/// ```
///
/// None of its methods runs under a writer's lock, or with bytes claimed in a batch, and every size is
/// measured from what it wrote. So one that panics, stalls or miscounts affects only its own thread, or
/// the driver that called it.
///
/// ```
/// use batchwright::accumulator::Refusal;
/// use batchwright::accumulator::framed::{Envelope, Frame, Framing, Room};
///
/// /// Items are JSON values, and a batch is an array of them.
/// struct JsonArray;
///
/// impl Framing for JsonArray {
///     const SEPARATOR: &[u8] = b",";
///
///     fn frame(&self, item: &[u8], _: &mut Frame) -> Result<(), Refusal> {
///         if item.is_empty() { Err("it is empty".into()) } else { Ok(()) }
///     }
///
///     fn room(&self, _stream: &str) -> Room {
///         Room { header: 1, trailer: 1 }
///     }
///
///     fn wrap(&self, batch: &mut Envelope<'_>) {
///         batch.header.push(b'[');
///         batch.trailer.push(b']');
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a framing",
    note = "use `Lines`, `LengthPrefixed` or `Verbatim`, or implement `Framing` for a type of your own"
)]
pub trait Framing: Send + Sync + 'static {
    /// What stands between two items.
    const SEPARATOR: &[u8] = b"";

    /// Whether a batch knows where its items are, so that it can [list](super::Batch::items) them and be
    /// [split](super::Batch::split_off). Each item then takes about three bytes more of `batch_bytes`,
    /// which are not sent. An item that is [omitted](Frame::omits_item) is listed as its escaped copy.
    ///
    /// [`Lines`] and [`LengthPrefixed`] keep their items at no cost.
    const KEEPS_ITEMS: bool = false;

    /// Writes what goes round one item, or says why the item cannot be sent. It runs in the append.
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal>;

    /// The most that [`wrap`](Self::wrap) writes for this stream. That room is kept in each buffer,
    /// and counts towards the batch's size.
    fn room(&self, stream: &str) -> Room {
        let _ = stream;
        Room::default()
    }

    /// Writes a batch's header and trailer, when its [bytes](super::Batch::bytes) are first asked
    /// for. If they outgrow their [room](Self::room), the batch is copied to make more.
    fn wrap(&self, batch: &mut Envelope<'_>) {
        let _ = batch;
    }

    #[doc(hidden)]
    #[inline(always)]
    fn delimiter(&self) -> Option<Delimiter> {
        None
    }
}

/// How the bytes of a framing that ships show where each item ends. Users cannot name it.
#[derive(Clone, Copy)]
pub enum Delimiter {
    Newline,
    Prefix(LengthPrefixed),
}

impl Delimiter {
    /// The lengths of what stands before the first item, of that item, and of what stands behind it.
    pub(super) fn measure_first(self, bytes: &[u8]) -> Option<[usize; 3]> {
        use LengthPrefixed::*;
        let (prefix, len) = match self {
            Self::Newline => return Some([0, memchr::memchr(b'\n', bytes)?, 1]),
            Self::Prefix(U8) => (1, (*bytes.first()?).into()),
            Self::Prefix(U16Be) => (2, u16::from_be_bytes(*bytes.first_chunk()?).into()),
            Self::Prefix(U16Le) => (2, u16::from_le_bytes(*bytes.first_chunk()?).into()),
            Self::Prefix(U32Be) => (4, u32::from_be_bytes(*bytes.first_chunk()?).into()),
            Self::Prefix(U32Le) => (4, u32::from_le_bytes(*bytes.first_chunk()?).into()),
            Self::Prefix(Varint) => {
                let len = varint::take_bits(&mut &*bytes)?;
                (varint::len(len) as usize, len)
            }
        };
        Some([prefix, len as usize, 0])
    }
}

/// What goes round one item. It starts empty, and its memory is used again for the next.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Frame {
    /// The bytes in front of the item.
    pub before: Vec<u8>,
    /// The bytes behind it.
    pub after: Vec<u8>,
    /// Leaves out the item itself, for a framing that has put an escaped copy in `before`.
    pub omits_item: bool,
}

/// The bytes that a batch keeps for its header and its trailer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    /// In front of the items.
    pub header: usize,
    /// Behind them.
    pub trailer: usize,
}

/// A sealed batch, and what goes round it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Envelope<'b> {
    /// The stream that it is for.
    pub stream: &'b str,
    /// How many items it has: at least one.
    pub item_count: u32,
    /// The items, in their frames.
    pub body: &'b [u8],
    /// The bytes in front of the body.
    pub header: Vec<u8>,
    /// The bytes behind it.
    pub trailer: Vec<u8>,
}

/// Adds nothing and refuses nothing: for items that have their own ends, such as a logger's lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verbatim;

impl Framing for Verbatim {
    #[inline(always)]
    fn frame(&self, _: &[u8], _: &mut Frame) -> Result<(), Refusal> {
        Ok(())
    }
}

/// Each item is followed by `\n`, as in NDJSON and log files. An item that has one is refused.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lines;

impl Framing for Lines {
    const KEEPS_ITEMS: bool = true;

    #[inline(always)]
    fn delimiter(&self) -> Option<Delimiter> {
        Some(Delimiter::Newline)
    }

    #[inline(always)]
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        if let Some(at) = memchr::memchr(b'\n', item) {
            return Err(has_newline(at));
        }
        frame.after.push(b'\n');
        Ok(())
    }
}

#[cold]
fn has_newline(at: usize) -> Refusal {
    format!("it has a newline at byte {at}, which would end its line").into()
}

/// Each item follows its length. An item that is too long for the prefix is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LengthPrefixed {
    /// One byte.
    U8,
    /// Two bytes, the high one first.
    U16Be,
    /// Two bytes, the low one first.
    U16Le,
    /// Four bytes, the highest first.
    U32Be,
    /// Four bytes, the lowest first.
    U32Le,
    /// Seven bits to a byte, as before a delimited Protobuf message.
    Varint,
}

impl Framing for LengthPrefixed {
    const KEEPS_ITEMS: bool = true;

    #[inline(always)]
    fn delimiter(&self) -> Option<Delimiter> {
        Some(Delimiter::Prefix(*self))
    }

    #[inline]
    fn frame(&self, item: &[u8], frame: &mut Frame) -> Result<(), Refusal> {
        let (len, out) = (item.len(), &mut frame.before);
        match self {
            Self::U8 => out.push(fitted(len, u8::MAX)?),
            Self::U16Be => out.extend(fitted(len, u16::MAX)?.to_be_bytes()),
            Self::U16Le => out.extend(fitted(len, u16::MAX)?.to_le_bytes()),
            Self::U32Be => out.extend(fitted(len, u32::MAX)?.to_be_bytes()),
            Self::U32Le => out.extend(fitted(len, u32::MAX)?.to_le_bytes()),
            Self::Varint => {
                let at = out.len();
                out.resize(at + varint::len(len as u64) as usize, 0);
                varint::put(&mut out[at..], len as u64);
            }
        }
        Ok(())
    }
}

#[inline]
fn fitted<N: TryFrom<usize> + std::fmt::Display>(len: usize, most: N) -> Result<N, Refusal> {
    let too_long = |_| format!("it has {len} bytes, and its length prefix counts to {most}").into();
    N::try_from(len).map_err(too_long)
}
