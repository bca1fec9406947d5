// Every design: its module, its queue, the public type to make of it, and where its order holds.
// The library, the tests, the properties, the loom models and the benchmark each include this
// file, under a `designs!` of their own.
designs! {
    /// The Java client's design: a lock for each partition, held while a record is copied in.
    ///
    /// It has no `unsafe` code. A thread that is paused inside an append holds up the others on
    /// that partition.
    pub struct SegmentedAccumulator(segmented::SegmentedQueue, AcrossThreads);

    /// Writers claim their bytes with one atomic operation, and copy side by side.
    ///
    /// Claiming bytes is wait-free, for a record or a run, and publishing a batch is lock-free. A
    /// thread that is paused inside an append delays its partition's delivery, but no other writer.
    pub struct CasAccumulator(cas::CasQueue, AcrossThreads);

    /// As CAS, but where threads contend for a partition, each fills *stripes* of the batch that are
    /// its own and stamps its records with the clock. The drainer merges them by stamp. So order holds
    /// across threads, though appends share no cache line: a gain where cores share no cache.
    ///
    /// - It uses the clock only where that [can be trusted](Self::uses_clock), and only while half of
    ///   the pool is free. Otherwise its batches are CAS's, which a shared counter orders.
    /// - A striped batch holds a second buffer until it is taken. It leaves short of its limits,
    ///   since each append takes 16 bytes more there and each record at least 32, and stripes have unused ends.
    /// - A [`Receipt`]'s index there names a record, but is not its position. Match it with
    ///   [`SealedBatch::receipt_indexes`]. Results and offsets are exact.
    pub struct MergeAccumulator(merge::MergeQueue, AcrossThreads);

    /// Each [`Writer`] is a *lane*, with an open batch of its own in each partition. Appends share
    /// no cache line, so the rate grows with the threads.
    ///
    /// **Order holds only within one writer.** A clone is another lane, and its records can
    /// overtake this one's by a whole batch, even if they were appended later. Use it when each key
    /// belongs to one writer. [`Accumulator::try_append`] names no writer, and keeps order across
    /// threads.
    ///
    /// Once half of the pool is in use, lanes share batches rather than open more.
    pub struct LaneAccumulator(lanes::LaneQueue, WithinWriter);

    /// One lock for all partitions: the design that most producers start with, here to be compared
    /// against. A thread that is paused inside an append holds up all the others.
    pub struct GlobalLockAccumulator(global::GlobalQueue, AcrossThreads);
}
