import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The oracle: what Kafka's own consumer finds in a topic. */
final class TopicReader {
    record Row(int partition, long offset, long timestamp, byte[] key, byte[] value, List<Object[]> headers) {}

    static List<Row> read(Request request) throws TimeoutException {
        List<Row> rows = readAll(request, TopicReader::row);
        rows.sort(Comparator.comparing(Row::partition).thenComparing(Row::offset));
        return rows;
    }

    /** The partition of each record and the number in its key, which is little enough for millions. */
    static List<long[]> numbers(Request request) throws TimeoutException {
        return readAll(request, record -> new long[] {
            record.partition(), Long.parseLong(new String(record.key(), StandardCharsets.US_ASCII))
        });
    }

    /** Whether every transaction in the topic has its markers. */
    static boolean isStable(Request request) {
        try (var all = open(request, "read_uncommitted"); var committed = open(request, "read_committed")) {
            var partitions = partitions(all, request.text("topic"));
            return all.endOffsets(partitions).equals(committed.endOffsets(partitions));
        }
    }

    private static <T> List<T> readAll(Request request, Function<ConsumerRecord<byte[], byte[]>, T> convert)
            throws TimeoutException {
        try (var consumer = open(request, request.text("isolation"))) {
            consumer.assign(partitions(consumer, request.text("topic")));
            return readUpTo(consumer.endOffsets(consumer.assignment()), consumer, convert);
        }
    }

    private static Consumer<byte[], byte[]> open(Request request, String isolation) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", request.brokers(),
                "isolation.level", isolation,
                "auto.offset.reset", "earliest",
                "allow.auto.create.topics", false,
                "fetch.max.wait.ms", 20, // Closing waits for the fetch in flight.
                "enable.metrics.push", false);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static List<TopicPartition> partitions(Consumer<?, ?> consumer, String topic) {
        var partitions = consumer.partitionsFor(topic);
        if (partitions.isEmpty()) {
            throw new IllegalArgumentException("there is no topic " + topic);
        }
        return partitions.stream().map(info -> new TopicPartition(topic, info.partition())).toList();
    }

    private static <T> List<T> readUpTo(
            Map<TopicPartition, Long> ends,
            Consumer<byte[], byte[]> consumer,
            Function<ConsumerRecord<byte[], byte[]>, T> convert)
            throws TimeoutException {
        List<T> rows = new ArrayList<>();
        Instant deadline = Instant.now().plus(Cluster.PATIENCE);
        while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
            if (Instant.now().isAfter(deadline)) {
                throw new TimeoutException("did not reach the ends " + ends);
            }
            for (var record : consumer.poll(Duration.ofMillis(50))) {
                if (record.offset() < ends.get(new TopicPartition(record.topic(), record.partition()))) {
                    rows.add(convert.apply(record));
                }
            }
        }
        return rows;
    }

    private static Row row(ConsumerRecord<byte[], byte[]> record) {
        var headers = Arrays.stream(record.headers().toArray())
                .map(header -> new Object[] {header.key(), header.value()})
                .toList();
        return new Row(
                record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers);
    }
}
