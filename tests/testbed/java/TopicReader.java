import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.HashSet;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads partitions from their beginnings with Kafka's consumer, which checks every CRC. */
final class TopicReader {
    private static final Duration STALL_LIMIT = Duration.ofSeconds(90);

    private TopicReader() {}

    static void read(String bootstrap, Map<TopicPartition, Long> ends, IsolationLevel isolation, Wire wire)
            throws IOException, TimeoutException {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "isolation.level", isolation.toString(),
                "auto.offset.reset", "earliest",
                "allow.auto.create.topics", false,
                "enable.metrics.push", false,
                "fetch.max.wait.ms", 10,
                "max.poll.records", 50_000,
                "receive.buffer.bytes", -1);
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            var unfinished = new HashSet<>(ends.keySet());
            unfinished.removeIf(partition -> ends.get(partition) == 0);
            consumer.assign(unfinished);
            var deadline = Instant.now().plus(STALL_LIMIT);
            while (!unfinished.isEmpty()) {
                var records = consumer.poll(Duration.ofMillis(100));
                for (var record : records) {
                    write(record, wire);
                }
                unfinished.removeIf(partition -> consumer.position(partition) >= ends.get(partition));
                if (!records.isEmpty()) {
                    deadline = Instant.now().plus(STALL_LIMIT);
                } else if (Instant.now().isAfter(deadline)) {
                    throw new TimeoutException("no more records came from " + unfinished);
                }
            }
        }
    }

    private static void write(ConsumerRecord<byte[], byte[]> record, Wire wire) throws IOException {
        Header[] headers = record.headers().toArray();
        wire.row().int32(record.partition()).int64(record.offset()).int64(record.timestamp());
        wire.bytes(record.key()).bytes(record.value()).int32(headers.length);
        for (Header header : headers) {
            wire.text(header.key()).bytes(header.value());
        }
    }
}
