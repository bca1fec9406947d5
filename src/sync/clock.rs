//! A clock by which threads can order what they do, with no cache line in common.
//!
//! It is the processor's cycle counter. If one call of [`read`] happens before another, on any two
//! cores, the later reading is the higher. That holds only where [`is_trusted`] says so.
#![allow(unsafe_code)]

use std::sync::LazyLock;

const PROBES: usize = 2000;

/// Whether the system vouches for the counter, and it has passed a test on this machine.
pub(crate) fn is_trusted() -> bool {
    static IS_TRUSTED: LazyLock<bool> = LazyLock::new(|| agrees_across_cores() && is_fine(read));
    *IS_TRUSTED
}

/// Whether it always moves between two readings in a row. One thread cannot hand over to another in
/// less time than that. A step of one does not count: some coarse counters add it to hide a tie.
pub(crate) fn is_fine(mut read: impl FnMut() -> u64) -> bool {
    (0..PROBES).all(|_| {
        let (first, second) = (read(), read());
        second.saturating_sub(first) > 1
    })
}

/// Linux keeps time by the counter only while it finds the cores in step.
fn agrees_across_cores() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(miri)
        || (cfg!(all(target_os = "linux", target_arch = "x86_64"))
            && std::fs::read_to_string(SOURCE).is_ok_and(|name| name.trim() == "tsc"))
}

/// The fence keeps the reading behind the load by which this thread heard from another. A later store
/// cannot be seen before the reading, since stores leave a core only as they retire.
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
pub(crate) fn read() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: every x86-64 has both instructions, and they write only these registers. With no
    // `nomem`, the compiler moves no access across them.
    unsafe {
        std::arch::asm!(
            "lfence",
            "rdtsc",
            out("eax") low,
            out("edx") high,
            options(nostack, preserves_flags),
        );
    }
    u64::from(high) << 32 | u64::from(low)
}

/// A shared counter. Only Miri trusts it, since nothing is gained by it.
#[cfg(not(all(target_arch = "x86_64", not(miri))))]
pub(crate) fn read() -> u64 {
    static COUNTER: super::AtomicU64 = super::AtomicU64::new(0);
    // Relaxed: additions to one word keep the order in which they happen.
    COUNTER.fetch_add(2, super::Ordering::Relaxed)
}
