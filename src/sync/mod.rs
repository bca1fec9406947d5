//! All the synchronisation that the pool and the accumulators use.
//!
//! They name it as `crate::sync`, so that `loom-tests/mount.rs` can compile them over another.
//! The models replace what is exported here by name, and run the public modules as they are.

mod append_lock;
mod backoff;
pub(crate) mod clock;
pub(crate) mod counted;
pub(crate) mod fork;
mod parker;
pub(crate) mod per_thread;
pub(crate) mod pile;
mod primitives;
pub(crate) mod signal;
mod table;
pub(crate) mod thread_slots;
pub(crate) mod timer;
pub(crate) mod wait;
pub(crate) mod watermark;

pub(crate) use append_lock::AppendLock;
pub(crate) use backoff::Backoff;
pub(crate) use parker::Parker;
pub(crate) use per_thread::declare_per_thread;
pub(crate) use primitives::*;
pub(crate) use table::Table;
pub(crate) use timer::wake_at;
