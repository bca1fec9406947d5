import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.clients.MetadataSnapshot;
import org.apache.kafka.clients.producer.internals.BufferPool;
import org.apache.kafka.clients.producer.internals.RecordAccumulator;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.metrics.Metrics;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.record.internal.Record;
import org.apache.kafka.common.requests.MetadataResponse.PartitionMetadata;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.internals.LogContext;

/**
 * The Java client's RecordAccumulator alone. Threads append to the partitions in turn, and
 * whoever opens a batch drains, checksums and recycles the full one before it.
 *
 * <p>A drain takes a batch, full or not, from every partition of a node. Each partition therefore
 * has a node of its own, and batches leave only when they are full.
 */
final class AccumulatorRun implements Worker.Run {
    private final Job job;
    private final RecordAccumulator accumulator;
    private final MetadataSnapshot metadata;
    private final Metrics metrics = new Metrics();
    private final List<Set<Node>> leaders = new ArrayList<>();
    private final LongAdder drained = new LongAdder();
    /** Like batchwright's accumulators, this one is told the time. */
    private final long now = System.currentTimeMillis();

    AccumulatorRun(Job job) throws InterruptedException {
        this.job = job;
        var nodes = new HashMap<Integer, Node>();
        var partitions = new ArrayList<PartitionMetadata>();
        for (int id = 0; id < job.number("partitions"); id++) {
            nodes.put(id, new Node(id, "127.0.0.1", 0));
            leaders.add(Set.of(nodes.get(id)));
            var partition = new TopicPartition(job.topics[0], id);
            partitions.add(new PartitionMetadata(
                    Errors.NONE, partition, Optional.of(id), Optional.of(0), List.of(id), List.of(id), List.of()));
        }
        metadata = new MetadataSnapshot(null, nodes, partitions, Set.of(), Set.of(), Set.of(), null, Map.of());
        int batchSize = job.number("batch_size");
        var pool = new BufferPool(job.number("buffer_memory"), batchSize, metrics, Time.SYSTEM, "pool");
        accumulator = new RecordAccumulator(
                new LogContext(), batchSize, Compression.NONE, 60_000, 100, 1_000, 120_000,
                metrics, "accumulator", Time.SYSTEM, null, pool);
        // Draining keeps a cursor for each node in a plain HashMap. With every key in place, it
        // never changes shape, so threads can drain with no lock of ours to slow them.
        for (int partition = 0; partition < leaders.size(); partition++) {
            append(partition, 0);
        }
        drainAll();
    }

    @Override
    public Job.Turn run(long lengthNanos) throws Exception {
        drained.reset();
        var turn = job.flatOut(lengthNanos, this::appendUntil, this::drainAll);
        if (drained.sum() != turn.records()) {
            throw new IllegalStateException("drained " + drained + " of " + turn.records() + " records");
        }
        return turn;
    }

    @Override
    public void close() {
        accumulator.close();
        metrics.close();
    }

    private long appendUntil(long deadlineNanos, int first) throws InterruptedException {
        int mask = leaders.size() - 1;
        int taken = 0;
        for (; taken % Job.STRIDE != 0 || System.nanoTime() - deadlineNanos < 0; taken++) {
            int partition = (first + taken) & mask;
            var result = append(partition, first + taken);
            if (result.newBatchCreated && result.batchIsFull) {
                drainOne(partition);
            }
        }
        return taken;
    }

    private RecordAccumulator.RecordAppendResult append(int partition, int number) throws InterruptedException {
        return accumulator.append(
                job.topics[0], partition, now, null, job.value(number), Record.EMPTY_HEADERS,
                null, 60_000, now, metadata.cluster());
    }

    private void drainOne(int partition) {
        // Draining closes a batch, which writes its header and checksum.
        for (var batch : accumulator.drain(metadata, leaders.get(partition), 1, now).get(partition)) {
            drained.add(batch.records().firstBatch().countOrNull());
            batch.complete(0, -1);
            accumulator.completeAndDeallocateBatch(batch);
        }
    }

    private void drainAll() {
        while (accumulator.hasUndrained()) {
            for (int partition = 0; partition < leaders.size(); partition++) {
                drainOne(partition);
            }
        }
    }
}
