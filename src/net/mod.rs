//! Sockets and threads: everything that the sender asks for and does not do itself.
//!
//! `Driver` joins the sender to a `Network`, which turns actions into events. Connections are
//! opened by `setup`, on threads of their own, and then served by the one I/O thread.

mod connection;
mod driver;
mod network;
mod outbox;
mod poller;
#[cfg(feature = "spool")]
mod sendfile;
mod setup;
#[cfg(test)]
mod tests;
mod timer;
#[cfg(feature = "tls")]
mod tls;
mod transport;

pub(crate) use driver::Driver;
