//! The signals that end the input.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::low_level::signal_name;

use crate::say;

/// How soon a signal, or a failure while no input comes, is noticed.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Signals {
    /// The number of the latest signal, or 0.
    latest: Arc<AtomicUsize>,
    /// What the command does about it, in words.
    response: &'static str,
}

impl Signals {
    /// From now on a first signal is only noted, and a second SIGINT or SIGTERM ends the process.
    pub fn catch(response: &'static str) -> io::Result<Self> {
        let (latest, seen) = (Arc::default(), Arc::default());
        let signals = Self { latest, response };
        let note = |number: c_int| {
            flag::register(number, Arc::clone(&seen))?;
            flag::register_usize(number, Arc::clone(&signals.latest), number as usize)
        };
        for number in [SIGINT, SIGTERM] {
            flag::register_conditional_default(number, Arc::clone(&seen))?;
            note(number)?;
        }
        // A closing terminal may send this twice, so it never ends the process. `nohup` still works.
        #[cfg(unix)]
        if !is_ignored(libc::SIGHUP) {
            note(libc::SIGHUP)?;
        }
        // The sending thread may be waiting for room in the pool.
        let watched = signals.clone();
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || {
                while watched.received().is_none() {
                    thread::sleep(CHECK_INTERVAL);
                }
            })?;
        Ok(signals)
    }

    /// The signal that has come. Whoever sees it first tells the user.
    pub fn received(&self) -> Option<u8> {
        static TOLD: Once = Once::new();

        // Relaxed: the number publishes nothing else.
        let number =
            Some(self.latest.load(Ordering::Relaxed) as u8).filter(|&number| number != 0)?;
        TOLD.call_once(|| {
            let name = signal_name(number.into()).unwrap_or("a signal");
            say(format_args!(
                "{name}: {} (SIGINT or SIGTERM now quits at once)",
                self.response
            ));
        });
        Some(number)
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: this is a C struct of integers and optional pointers, for which zero is valid.
    let mut current: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with no new action the call changes nothing, and writes only to `current`.
    let status = unsafe { libc::sigaction(signal, std::ptr::null(), &mut current) };
    status == 0 && current.sa_sigaction == libc::SIG_IGN
}
