//! Where the I/O thread sleeps, and how other threads wake it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use mio::{Events, Poll, Registry, Token};

use super::timer::Timer;

const WAKER: Token = Token(usize::MAX);
const TIMER: Token = Token(usize::MAX - 1);

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const NOTIFIED: u8 = 2;

/// Waits for sockets, a deadline or a wake-up. The two highest tokens are its own.
pub(super) struct Poller {
    poll: Poll,
    timer: Timer,
    bell: Arc<Bell>,
}

/// Costs a system call only while the thread really sleeps. Each caller then makes its own, since the
/// first may have been paused just before it.
///
/// Every write to `state` is a read-modify-write, so they form one order. A waker's Release
/// is followed in it by one of the poller's Acquire swaps before the poller next looks for work.
struct Bell {
    state: AtomicU8,
    waker: mio::Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(NOTIFIED, Ordering::Release) & ASLEEP != 0
            && let Err(cause) = self.waker.wake()
        {
            tracing::error!(%cause, "cannot wake the I/O thread");
        }
    }
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let bell = Bell {
            state: AtomicU8::new(AWAKE),
            waker: mio::Waker::new(poll.registry(), WAKER)?,
        };
        Ok(Self {
            timer: Timer::new(poll.registry(), TIMER)?,
            bell: Arc::new(bell),
            poll,
        })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Ends the current wait or, if there is none, the next one.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }

    /// May return early. `events` can include the poller's own tokens.
    pub fn wait(&mut self, events: &mut Events, deadline: Option<Instant>) -> io::Result<()> {
        let left = deadline.map(|at| (at, at.saturating_duration_since(Instant::now())));
        let due = left.is_some_and(|(_, left)| left.is_zero());
        let timeout = if due || self.bell.state.swap(ASLEEP, Ordering::Acquire) == NOTIFIED {
            self.bell.state.swap(AWAKE, Ordering::Acquire);
            Some(Duration::ZERO)
        } else {
            left.and_then(|(at, left)| self.timer.timeout(at, left))
        };
        let result = self.poll.poll(events, timeout);
        self.bell.state.swap(AWAKE, Ordering::Acquire);
        match result {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Ok(()),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn no_wake_up_is_lost_whenever_it_falls() {
        let (mut poller, mut events) = (Poller::new().unwrap(), Events::with_capacity(4));
        let (waker, (work, inbox), (done, replies)) =
            (poller.waker(), mpsc::channel(), mpsc::channel());
        let caller = thread::spawn(move || {
            for round in 0..2000 {
                work.send(round).unwrap();
                waker.wake_by_ref();
                replies.recv().unwrap()
            }
        });
        let give_up = Instant::now() + Duration::from_secs(60);
        for round in 0..2000 {
            while inbox.try_recv() != Ok(round) {
                poller.wait(&mut events, Some(give_up)).unwrap();
                assert!(Instant::now() < give_up, "slept through round {round}");
            }
            done.send(()).unwrap();
        }
        caller.join().unwrap();
    }

    #[test]
    fn a_deadline_is_slept_for_and_not_spun_on() {
        let (mut poller, mut events) = (Poller::new().unwrap(), Events::with_capacity(4));
        for micros in [300, 5_000, 120_000] {
            let deadline = Instant::now() + Duration::from_micros(micros);
            let mut waits = 0;
            while Instant::now() < deadline {
                poller.wait(&mut events, Some(deadline)).unwrap();
                waits += 1;
            }
            assert!(waits <= 3, "{waits} waits for {micros} us");
        }
    }
}
