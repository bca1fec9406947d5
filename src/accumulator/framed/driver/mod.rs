//! Sends a batcher's batches to a user's sink. The engine decides, and has no thread and no clock;
//! threads or a task carry out what it says.
#![forbid(unsafe_code)]

mod backlog;
mod engine;
mod policy;
mod request;
mod task;
mod threads;
mod work;

pub use policy::Policy;
pub use request::{Reply, Request};
pub use threads::Driver;
