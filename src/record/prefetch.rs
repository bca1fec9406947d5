//! Asking for a cache line that is about to be written.

/// Bytes past a record's end at which to fetch two cache lines for later ones.
const DISTANCE: usize = 128;

/// For a writer that is about to fill `record`. The next append's atomic operation waits for its
/// stores, and the hardware cannot fetch ahead for hundreds of partitions at once.
#[inline(always)]
pub(crate) fn after(record: &[u8]) {
    for_writing(record, record.len() + DISTANCE);
    for_writing(record, record.len() + DISTANCE + 64);
}

/// Fetches the line at `bytes[index]`, which may lie past the end.
///
/// A recycled buffer's lines were last read by the core that sent it. A prefetch for reading leaves
/// them shared, and the store must then wait for that core all the same.
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
#[allow(unsafe_code)]
fn for_writing(bytes: &[u8], index: usize) {
    let line = bytes.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch never faults and changes no memory. The few x86-64 processors that lack
    // this one pass over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
    }
}

#[cfg(all(target_arch = "aarch64", not(miri)))]
#[inline(always)]
#[allow(unsafe_code)]
fn for_writing(bytes: &[u8], index: usize) {
    let line = bytes.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch never faults and changes no memory.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
    }
}

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
#[inline(always)]
fn for_writing(_: &[u8], _: usize) {}
