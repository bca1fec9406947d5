import java.util.Arrays;
import java.util.HashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The Java client. Results come by callback, which is cheaper than waiting on each future. */
final class ProducerRun implements Worker.Run {
    private final Job job;
    private final boolean isTransactional;
    private final KafkaProducer<byte[], byte[]> producer;
    /** Written by the producer's one I/O thread, and read after a flush. */
    private long withOffset;

    ProducerRun(Job job) {
        this.job = job;
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", job.text("bootstrap"));
        settings.put("acks", "all");
        settings.put("enable.idempotence", true);
        settings.put("compression.type", job.text("codec"));
        settings.put("linger.ms", job.text("linger_ms"));
        settings.put("batch.size", job.text("batch_size"));
        settings.put("buffer.memory", job.text("buffer_memory"));
        settings.put("send.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);
        isTransactional = job.ofTransactions("length_ms") >= 0;
        if (isTransactional) {
            settings.put("transactional.id", "java");
        }
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        if (isTransactional) {
            producer.initTransactions();
        }
    }

    @Override
    public Job.Turn run(long lengthNanos) throws Exception {
        if (isTransactional) {
            return inTransactions(lengthNanos);
        }
        return job.number("rate") > 0 ? paced(lengthNanos) : flatOut(lengthNanos);
    }

    @Override
    public void close() {
        producer.close();
    }

    private Job.Turn flatOut(long lengthNanos) throws Exception {
        // With no callback, a failure shows when the runner checks the end offsets.
        Callback callback = job.flag("results") ? this::count : null;
        withOffset = 0;
        var turn = job.flatOut(lengthNanos, (deadline, first) -> send(deadline, first, callback), producer::flush);
        if (callback != null && withOffset != turn.records()) {
            throw new IllegalStateException(withOffset + " results for " + turn.records() + " records");
        }
        return turn;
    }

    private long send(long deadlineNanos, int first, Callback callback) {
        int taken = 0;
        for (; taken % Job.STRIDE != 0 || System.nanoTime() - deadlineNanos < 0; taken++) {
            producer.send(record(first + taken), callback);
        }
        return taken;
    }

    private Job.Turn paced(long lengthNanos) {
        long gap = 1_000_000_000L / job.number("rate");
        var latencies = new long[(int) (lengthNanos / gap)];
        long start = System.nanoTime();
        for (int next = 0; next < latencies.length; next++) {
            int number = next;
            long due = start + gap * number;
            for (long left = due - System.nanoTime(); left > 0; left = due - System.nanoTime()) {
                LockSupport.parkNanos(left);
            }
            producer.send(record(number), (metadata, failure) -> {
                latencies[number] = System.nanoTime() - due;
                count(metadata, failure);
            });
        }
        producer.flush();
        return withPercentiles(latencies.length, System.nanoTime() - start, latencies);
    }

    private Job.Turn inTransactions(long lengthNanos) throws InterruptedException {
        long each = job.ofTransactions("length_ms") * 1_000_000L;
        int pauseMs = job.ofTransactions("pause_ms");
        var latencies = LongStream.builder();
        long records = 0;
        long start = System.nanoTime();
        for (long begun = start; begun - start < lengthNanos; begun = System.nanoTime()) {
            producer.beginTransaction();
            if (each == 0) {
                producer.send(record((int) records++));
            } else {
                records += send(begun + each, (int) records, null);
            }
            producer.commitTransaction();
            latencies.add(System.nanoTime() - begun);
            Thread.sleep(pauseMs);
        }
        return withPercentiles(records, System.nanoTime() - start, latencies.build().toArray());
    }

    private static Job.Turn withPercentiles(long records, long nanos, long[] latencies) {
        Arrays.sort(latencies);
        int count = latencies.length;
        return new Job.Turn(
                records, nanos, latencies[count / 2], latencies[count * 99 / 100], latencies[count * 999 / 1000]);
    }

    private ProducerRecord<byte[], byte[]> record(int number) {
        return new ProducerRecord<>(job.topic, job.key(number), job.value(number));
    }

    private void count(RecordMetadata metadata, Exception failure) {
        if (failure != null) {
            Worker.die(failure);
        } else if (metadata.hasOffset()) {
            withOffset++;
        }
    }
}
