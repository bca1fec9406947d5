//! Sockets and threads: everything that the sender asks for and does not do itself.
//!
//! A `Network` turns actions into events. Connections are
//! opened by `setup`, on threads of their own, and then served by the one I/O thread.

mod connection;
mod network;
mod outbox;
mod poller;
mod sendfile;
mod setup;
#[cfg(test)]
mod tests;
mod timer;
#[cfg(feature = "tls")]
mod tls;
mod transport;

pub(crate) use network::Network;

/// Makes a write to a connection that the broker has dropped fail, where it would otherwise kill a
/// host that leaves SIGPIPE at its default. Neither `sendfile` nor a vectored write has a flag for
/// that. It covers this thread and those that it starts, which are all that write to sockets.
pub(crate) fn block_sigpipe() {
    #[cfg(unix)]
    if let Err(cause) = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block() {
        tracing::warn!(%cause, "cannot block SIGPIPE");
    }
}
