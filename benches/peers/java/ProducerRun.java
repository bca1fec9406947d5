import java.util.Arrays;
import java.util.HashMap;
import java.util.concurrent.CountDownLatch;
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
        // It allocates this much for every open batch, so there must be room for two in each place.
        int places = job.topics.length * (job.has("keys") ? job.number("partitions") : 1);
        settings.put("batch.size", Math.min(job.number("batch_size"), job.number("buffer_memory") / places / 2));
        settings.put("max.request.size", job.text("max_request_size"));
        settings.put("buffer.memory", job.text("buffer_memory"));
        settings.put("send.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);
        if (job.has("ca")) {
            settings.put("security.protocol", "SSL");
            settings.put("ssl.truststore.type", "PEM");
            settings.put("ssl.truststore.location", job.text("ca"));
        }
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
        if (job.number("rate") > 0) {
            return paced(lengthNanos);
        }
        return job.number("tasks") > 0 ? inTasks(lengthNanos) : flatOut(lengthNanos);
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

    /** A task is a chain of callbacks, each of which sends the next record. That is cheaper than a thread. */
    private Job.Turn inTasks(long lengthNanos) throws InterruptedException {
        var running = new CountDownLatch(job.number("tasks"));
        withOffset = 0;
        long start = System.nanoTime();
        for (int task = 0; task < job.number("tasks"); task++) {
            chain(task * 1009, start + lengthNanos, running);
        }
        running.await();
        return new Job.Turn(withOffset, System.nanoTime() - start, 0, 0, 0);
    }

    private void chain(int number, long deadlineNanos, CountDownLatch running) {
        producer.send(record(number), (metadata, failure) -> {
            count(metadata, failure);
            if (System.nanoTime() - deadlineNanos < 0) {
                chain(number + 1, deadlineNanos, running);
            } else {
                running.countDown();
            }
        });
    }

    private Job.Turn paced(long lengthNanos) {
        long gap = 1_000_000_000L / job.number("rate");
        int records = (int) (lengthNanos / gap);
        int burst = job.number("burst");
        int timedEvery = job.number("timed_every");
        var latencies = new long[(records + timedEvery - 1) / timedEvery];
        // A task is a callback.
        Callback untimed = job.number("tasks") > 0 ? this::count : null;
        long start = System.nanoTime();
        for (int first = 0; first < records; first += burst) {
            long due = start + gap * first;
            for (long left = due - System.nanoTime(); left > 0; left = due - System.nanoTime()) {
                LockSupport.parkNanos(left);
            }
            for (int number = first; number < Math.min(records, first + burst); number++) {
                int place = number / timedEvery;
                producer.send(record(number), number % timedEvery != 0 ? untimed : (metadata, failure) -> {
                    latencies[place] = System.nanoTime() - due;
                    count(metadata, failure);
                });
            }
        }
        producer.flush();
        return withPercentiles(records, System.nanoTime() - start, latencies);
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
        var topic = job.topics[number % job.topics.length];
        var headers = job.headers.isEmpty() ? null : job.headers;
        return new ProducerRecord<>(topic, null, job.key(number), job.value(number), headers);
    }

    private void count(RecordMetadata metadata, Exception failure) {
        if (failure != null) {
            Worker.die(failure);
        } else if (metadata.hasOffset()) {
            withOffset++;
        }
    }
}
