//! Asking for a cache line that is about to be written.

/// Fetches every line of `value`, without waiting for any.
#[inline(always)]
pub(crate) fn whole<T: ?Sized>(value: &T) {
    lines(value, size_of_val(value));
}

/// Fetches the first of `items` or, if there is none, the place where it would be.
#[inline(always)]
#[cfg(feature = "producer")]
pub(crate) fn first<T>(items: &[T]) {
    lines(items, size_of::<T>());
}

#[inline(always)]
fn lines<T: ?Sized>(start: &T, len: usize) {
    (0..len).step_by(64).for_each(|at| for_writing(start, at));
    for_writing(start, len.saturating_sub(1));
}

/// Bytes past a record's end at which to fetch two cache lines for later ones.
const DISTANCE: usize = 128;

/// For a writer that is about to fill `record`. The next append's atomic operation waits for its
/// stores, and the hardware cannot fetch ahead for hundreds of partitions at once.
#[inline(always)]
pub(crate) fn after(record: &[u8]) {
    for_writing(record, record.len() + DISTANCE);
    for_writing(record, record.len() + DISTANCE + 64);
}

/// For a loop that fills `bytes` at a few nanoseconds a record, and so must ask much earlier.
#[inline(always)]
pub(crate) fn far_after(bytes: &[u8]) {
    for_writing(bytes, 32 * DISTANCE);
    for_writing(bytes, 32 * DISTANCE + 64);
}

/// Fetches the line `offset` bytes into `value`, which may lie past its end.
///
/// A recycled buffer's lines were last read by the core that sent it. A prefetch for reading leaves
/// them shared, and the store must then wait for that core all the same.
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
#[allow(unsafe_code)]
fn for_writing<T: ?Sized>(value: &T, offset: usize) {
    let line = std::ptr::from_ref(value).cast::<u8>().wrapping_add(offset);
    // SAFETY: a prefetch never faults and changes no memory. The few x86-64 processors that lack
    // this one pass over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
    }
}

#[cfg(all(target_arch = "aarch64", not(miri)))]
#[inline(always)]
#[allow(unsafe_code)]
fn for_writing<T: ?Sized>(value: &T, offset: usize) {
    let line = std::ptr::from_ref(value).cast::<u8>().wrapping_add(offset);
    // SAFETY: a prefetch never faults and changes no memory.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
    }
}

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
#[inline(always)]
fn for_writing<T: ?Sized>(_: &T, _: usize) {}
