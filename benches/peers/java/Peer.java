import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/**
 * Reads a topic with Apache Kafka's consumer and touches each record. Each line of input is {@code
 * GROUP BROKERS TOPIC RECORDS [CA]}, with tabs between, and gets a measurement as JSON.
 */
public final class Peer {
    public static void main(String[] unused) throws IOException, InterruptedException {
        var tasks = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = tasks.readLine()) != null; ) {
            String[] task = line.split("\t");
            var settings = settings(task[1], task[0]);
            if (task.length > 4) {
                settings.putAll(security(task[4]));
            }
            String measurement = consume(settings, task[2], Long.parseLong(task[3]));
            Jit.awaitRest();
            System.out.println(measurement);
        }
    }

    private static String consume(Map<String, Object> settings, String topic, long records)
            throws IOException {
        var meter = new Meter();
        // This deserializer gives slices of the response, and copies nothing (KIP-863).
        var slices = new ByteBufferDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, slices, slices)) {
            consumer.subscribe(List.of(topic));
            while (meter.rows() < records) {
                touch(consumer.poll(Duration.ofSeconds(1)), meter);
                meter.endBatch(records);
            }
            consumer.commitSync();
        }
        return meter.toJson();
    }

    /** A method of its own, so that the JIT compiles it whole. */
    private static void touch(ConsumerRecords<ByteBuffer, ByteBuffer> records, Meter meter) {
        for (var record : records) {
            meter.touch(record);
        }
    }

    private static Map<String, Object> settings(String brokers, String group) {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", brokers);
        settings.put("group.id", group);
        settings.put("auto.offset.reset", "earliest");
        settings.put("isolation.level", "read_committed");
        settings.put("check.crcs", true);
        settings.put("fetch.max.bytes", 50 << 20);
        settings.put("max.partition.fetch.bytes", 1 << 20);
        settings.put("max.poll.records", 1024);
        // The default pins the socket's buffer at 64 KiB.
        settings.put("receive.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);
        return settings;
    }

    private static Map<String, Object> security(String ca) {
        return Map.of(
                "security.protocol", "SASL_SSL",
                "ssl.truststore.type", "PEM",
                "ssl.truststore.location", ca,
                "sasl.mechanism", "PLAIN",
                "sasl.jaas.config",
                        "org.apache.kafka.common.security.plain.PlainLoginModule required"
                                + " username=\"alice\" password=\"alice-secret\";");
    }
}
