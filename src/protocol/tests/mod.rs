//! Every version of every message, against the independent `kafka-protocol` crate.

mod hostile;
mod replies;
mod requests;
mod samples;
mod transactions;
