//! What the designs are made of: a batch that one thread fills, and one that many do.
//!
//! All that their safety depends on is private to this folder, so code outside it cannot cause
//! undefined behaviour, whatever it calls and in whatever order.

mod claims;
mod draft;
mod header;
mod last;
mod layout;
mod merging;
mod opening;
mod outcome;
mod owned;
mod seat;
mod shared;
pub(crate) mod state_word;
mod stripes;
mod striping;

pub(crate) use draft::{Draft, Newest, Unwritten};
pub(crate) use header::{Hold, Results};
pub(crate) use last::LastBatch;
pub(crate) use opening::{Opening, Taken, Use};
pub use outcome::SealReason;
pub(crate) use outcome::{Attempt, Events, Front, Need, NotTaken, Opened, Span};
pub(crate) use owned::OwnedBatch;
pub(crate) use shared::SharedBatch;
