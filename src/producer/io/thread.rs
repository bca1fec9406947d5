//! The I/O thread: turns the network loop and the exchange, and contains a panic in either.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use super::driver::Driver;
use super::exchange::Exchange;
use crate::accumulator::Accumulator;
use crate::error::{Error, ErrorKind};
use crate::net;
use crate::producer::shared::Shared;
use crate::sync::MUST_NOT_BLOCK;
use crate::sync::wait;

/// However it ends, every record has a result before a close returns.
pub(crate) fn run<A: Accumulator>(
    shared: &Arc<Shared<A>>,
    mut exchange: Exchange<A>,
    mut driver: Driver<A>,
) {
    MUST_NOT_BLOCK.set(true);
    wait::show_isolation_in(shared.lifecycle.is_in_user_code.clone());
    net::block_sigpipe();
    let serve = || {
        loop {
            let sender = driver.sender_mut();
            let deadline = exchange.exchange(sender, Instant::now());
            if sender.is_finished() && !sender.has_notices() {
                return;
            }
            driver.turn(deadline);
        }
    };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(serve)) {
        let message = format!(
            "the producer's I/O thread panicked: {}",
            panic_text(&*panic)
        );
        let error = Error::new(ErrorKind::Abandoned, message);
        // The sender's state is in doubt. What it cannot fail by name fails when dropped.
        wait::isolate(|| exchange.abort(driver.sender_mut(), &error));
    }
    // Not isolated, which would pass for the user's code: it may wait for the disk.
    let _ = catch_unwind(AssertUnwindSafe(|| drop((driver, exchange))));
    shared.accumulator.pool().close();
    if shared.lifecycle.is_detached() {
        shared.ledger.print_unheard();
    }
    shared.lifecycle.note_stopped();
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}
