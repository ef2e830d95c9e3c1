import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The oracle: what Kafka's own consumer finds in a topic. */
final class TopicReader {
    record Row(int partition, long offset, long timestamp, byte[] key, byte[] value, List<Object[]> headers) {}

    static List<Row> read(Request request) throws TimeoutException {
        try (var consumer = open(request)) {
            consumer.assign(partitions(consumer, request.text("topic")));
            List<Row> rows = readUpTo(consumer.endOffsets(consumer.assignment()), consumer);
            rows.sort(Comparator.comparing(Row::partition).thenComparing(Row::offset));
            return rows;
        }
    }

    private static Consumer<byte[], byte[]> open(Request request) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", request.brokers(),
                "isolation.level", request.has("isolation") ? request.text("isolation") : "read_uncommitted",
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

    private static List<Row> readUpTo(Map<TopicPartition, Long> ends, Consumer<byte[], byte[]> consumer)
            throws TimeoutException {
        List<Row> rows = new ArrayList<>();
        Instant deadline = Instant.now().plus(Cluster.PATIENCE);
        while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
            if (Instant.now().isAfter(deadline)) {
                throw new TimeoutException("did not reach the ends " + ends);
            }
            for (var record : consumer.poll(Duration.ofMillis(50))) {
                if (record.offset() < ends.get(new TopicPartition(record.topic(), record.partition()))) {
                    rows.add(row(record));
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
