//! Deadlines finer than the whole milliseconds that `epoll_wait` is given.
//!
//! Rounding up would add half a millisecond, on average, to every lingering batch.

#[cfg(target_os = "linux")]
pub(super) use linux::Timer;
#[cfg(not(target_os = "linux"))]
pub(super) use portable::Timer;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::time::{Duration, Instant};

    use mio::unix::SourceFd;
    use mio::{Interest, Registry, Token};
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    };

    /// Beyond this, a millisecond is not worth a system call.
    const PRECISE_WITHIN: Duration = Duration::from_millis(50);

    /// Never read: each expiry is a new edge.
    pub struct Timer {
        fd: OwnedFd,
        set_for: Option<Instant>,
    }

    impl Timer {
        pub fn new(registry: &Registry, token: Token) -> io::Result<Self> {
            let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
            let fd = timerfd_create(TimerfdClockId::Monotonic, flags)?;
            registry.register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)?;
            Ok(Self { fd, set_for: None })
        }

        /// The timeout for a poll that must end at `deadline`, which is `left` from now.
        pub fn timeout(&mut self, deadline: Instant, left: Duration) -> Option<Duration> {
            if left > PRECISE_WITHIN {
                return Some(left);
            }
            if self.set_for != Some(deadline) {
                let once = Itimerspec {
                    it_interval: Timespec::default(),
                    it_value: Timespec {
                        tv_sec: 0,
                        tv_nsec: left.subsec_nanos().into(),
                    },
                };
                if timerfd_settime(&self.fd, TimerfdTimerFlags::empty(), &once).is_err() {
                    return Some(left);
                }
                self.set_for = Some(deadline);
            }
            None
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::io;
    use std::time::{Duration, Instant};

    /// Leaves it to the poll's own timeout, which kqueue takes in nanoseconds.
    pub struct Timer;

    impl Timer {
        pub fn new(_: &mio::Registry, _: mio::Token) -> io::Result<Self> {
            Ok(Self)
        }

        pub fn timeout(&mut self, _: Instant, left: Duration) -> Option<Duration> {
            Some(left)
        }
    }
}
