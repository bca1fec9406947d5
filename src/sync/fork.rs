//! Tells a forked child from its parent. The child has a copy of the parent's memory and none of
//! its other threads.

use std::sync::atomic::{AtomicU32, Ordering};

/// Relaxed: it changes only while the process has one thread.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between this process and the one that first called [`watch`].
#[inline(always)]
pub(crate) fn depth() -> u32 {
    DEPTH.load(Ordering::Relaxed)
}

/// Returns the [`depth`], which every later child will have raised.
pub(crate) fn watch() -> u32 {
    #[cfg(all(unix, not(miri)))]
    {
        extern "C" fn in_child() {
            DEPTH.fetch_add(1, Ordering::Relaxed);
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only changes an atomic, which is allowed just after a fork.
        #[allow(unsafe_code)]
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
    depth()
}
