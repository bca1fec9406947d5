//! Where a thread sleeps until another wakes it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const WOKEN: u32 = 1;
const ASLEEP: u32 = 2;

/// A wake-up that comes first is kept. Each waker that finds the thread asleep makes the system call
/// itself. Std's parker leaves that to the first, who may be paused just before it.
pub(crate) struct Parker {
    state: AtomicU32,
    #[cfg(not(target_os = "linux"))]
    thread: std::thread::Thread,
}

impl Parker {
    /// Lends out this thread's parker. A wait inside another gets its own, or it could use up the
    /// other's wake-up.
    pub fn with<T>(wait: impl FnOnce(&Arc<Self>) -> T) -> T {
        thread_local! {
            static IDLE: Cell<Option<Arc<Parker>>> = const { Cell::new(None) };
        }
        let parker = IDLE.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
            Arc::new(Self {
                state: AtomicU32::new(0),
                #[cfg(not(target_os = "linux"))]
                thread: std::thread::current(),
            })
        });
        let result = wait(&parker);
        let _ = IDLE.try_with(|idle| idle.set(Some(parker)));
        result
    }

    /// Returns `false` if the deadline came first. It may return `true` for an earlier wait's waker.
    pub fn park(&self, deadline: Option<Instant>) -> bool {
        loop {
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let is_due = left == Some(Duration::ZERO);
            if !is_due && self.state.fetch_or(ASLEEP, Ordering::Relaxed) & WOKEN == 0 {
                self.sleep(left);
            }
            // Acquire pairs with `unpark`.
            let was_woken = self.state.swap(0, Ordering::Acquire) & WOKEN != 0;
            if was_woken || is_due {
                return was_woken;
            }
        }
    }

    pub fn unpark(&self) {
        if self.state.fetch_or(WOKEN, Ordering::Release) & ASLEEP != 0 {
            self.rouse();
        }
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl Parker {
    fn sleep(&self, limit: Option<Duration>) {
        let limit = limit.map(|limit| {
            // SAFETY: it is plain integers, with padding on some targets.
            let mut time: libc::timespec = unsafe { std::mem::zeroed() };
            time.tv_sec = limit.as_secs().min(i32::MAX as u64) as _;
            time.tv_nsec = limit.subsec_nanos() as _;
            time
        });
        let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let (word, operation) = (
            self.state.as_ptr(),
            libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG,
        );
        // SAFETY: the call only reads the word and the limit. Any failure is an early return.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, ASLEEP, limit) };
    }

    fn rouse(&self) {
        let (word, operation) = (
            self.state.as_ptr(),
            libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
        );
        // SAFETY: the call uses only the word's address.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, 1) };
    }
}

#[cfg(not(target_os = "linux"))]
impl Parker {
    fn sleep(&self, limit: Option<Duration>) {
        limit.map_or_else(std::thread::park, std::thread::park_timeout);
    }

    fn rouse(&self) {
        self.thread.unpark();
    }
}
