import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.server.util.Json;

/** A job with its payloads in memory. ../src/job.rs describes the fields. */
final class Job {
    /** The clock is read once for this many records. */
    static final int STRIDE = 256;

    /** One thread's loop. It starts at record {@code first}, and returns how many it sent. */
    interface Sender {
        long sendUntil(long deadlineNanos, int first) throws Exception;
    }

    record Turn(long records, long nanos, long p50, long p99, long p999) {}

    final String[] topics;
    final List<Header> headers = new ArrayList<>();
    private final Map<?, ?> fields;
    private final byte[][] keys;
    private final byte[][] values;

    Job(String json) throws IOException {
        fields = Json.parseStringAs(json, Map.class);
        topics = ((List<?>) fields.get("topics")).toArray(String[]::new);
        for (Object header : (List<?>) fields.get("headers")) {
            var parts = ((List<?>) header).toArray(String[]::new);
            headers.add(new RecordHeader(parts[0], parts[1].getBytes(UTF_8)));
        }
        keys = has("keys") ? readLines(text("keys")) : new byte[1][];
        values = readLines(text("values"));
    }

    private static byte[][] readLines(String path) throws IOException {
        return Files.readAllLines(Path.of(path)).stream().map(line -> line.getBytes(UTF_8)).toArray(byte[][]::new);
    }

    boolean has(String field) {
        return fields.get(field) != null;
    }

    String text(String field) {
        return fields.get(field).toString();
    }

    int number(String field) {
        return (Integer) fields.get(field);
    }

    /** A field of {@code transactions}, or -1 if the job has none. */
    int ofTransactions(String field) {
        return fields.get("transactions") instanceof Map<?, ?> each ? (Integer) each.get(field) : -1;
    }

    boolean flag(String field) {
        return (Boolean) fields.get(field);
    }

    byte[] key(int number) {
        return keys[number & (keys.length - 1)];
    }

    byte[] value(int number) {
        return values[number & (values.length - 1)];
    }

    /** Runs {@code sender} on each of the job's threads and then {@code flush}, and times the lot. */
    Turn flatOut(long lengthNanos, Sender sender, Runnable flush) throws Exception {
        var start = new AtomicLong();
        var gate = new CyclicBarrier(number("threads"), () -> start.set(System.nanoTime()));
        var tasks = new ArrayList<FutureTask<Long>>();
        for (int thread = 0; thread < gate.getParties(); thread++) {
            int first = thread * 1009;
            Callable<Long> send = () -> {
                gate.await();
                return sender.sendUntil(start.get() + lengthNanos, first);
            };
            tasks.add(new FutureTask<>(send));
            new Thread(tasks.get(thread)).start();
        }
        long records = 0;
        for (var task : tasks) {
            records += task.get();
        }
        flush.run();
        return new Turn(records, System.nanoTime() - start.get(), 0, 0, 0);
    }
}
