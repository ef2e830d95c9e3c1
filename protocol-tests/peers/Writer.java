import com.fasterxml.jackson.databind.JsonNode;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.admin.TransactionState;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.errors.UnsupportedVersionException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A named producer. */
final class Writer {
    private static final int MIB = 1024 * 1024;
    private static final int BURSTS_PER_SECOND = 20;
    private static final Registry<Writer> WRITERS = new Registry<>();

    record Position(int partition, long offset) {}

    record Totals(long acknowledged, long failed) {}

    private final String brokers;
    private final String transactionalId;
    private final KafkaProducer<byte[], byte[]> producer;

    private Writer(Request request) {
        brokers = request.brokers();
        transactionalId = request.config().get("transactional.id");
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", brokers,
                "linger.ms", 10_000, // Only a flush or a full batch sends, so tests shape the batches.
                "batch.size", MIB,
                "max.request.size", 33 * MIB,
                "buffer.memory", 128 * MIB,
                "enable.metrics.push", false));
        config.putAll(request.config());
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static void open(Request request) {
        Writer writer = WRITERS.add(request, () -> new Writer(request));
        try {
            if (writer.transactionalId != null) {
                writer.producer.initTransactions();
            }
        } catch (RuntimeException failure) {
            close(request);
            throw failure;
        }
    }

    static Writer named(Request request) {
        return WRITERS.get(request);
    }

    static void close(Request request) {
        WRITERS.remove(request).producer.close(Duration.ofSeconds(5));
    }

    void begin() {
        producer.beginTransaction();
    }

    void commit() throws Exception {
        producer.commitTransaction();
        awaitMarkers();
    }

    void abort() throws Exception {
        producer.abortTransaction();
        awaitMarkers();
    }

    /** The coordinator answers first and writes the markers afterwards. */
    private void awaitMarkers() throws Exception {
        try (var cluster = new Cluster(brokers)) {
            Cluster.await("the transaction's markers", () -> {
                var transactions = cluster.admin.describeTransactions(List.of(transactionalId));
                TransactionState state = transactions.description(transactionalId).get().state();
                return state != TransactionState.PREPARE_COMMIT && state != TransactionState.PREPARE_ABORT;
            });
        } catch (ExecutionException failure) {
            // Brokers before 3.0 cannot tell.
            if (!(failure.getCause() instanceof UnsupportedVersionException)) {
                throw failure;
            }
        }
    }

    List<Object> send(Request request) throws InterruptedException {
        String topic = request.text("topic");
        var pending = request.list("records", record -> submit(topic, new Request(record)));
        producer.flush();
        List<Object> outcomes = new ArrayList<>();
        for (var future : pending) {
            outcomes.add(outcome(future));
        }
        return outcomes;
    }

    private Future<RecordMetadata> submit(String topic, Request fields) {
        try {
            return producer.send(record(topic, fields));
        } catch (RuntimeException refused) {
            return CompletableFuture.failedFuture(refused);
        }
    }

    private static ProducerRecord<byte[], byte[]> record(String topic, Request fields) {
        var record = new ProducerRecord<>(
                topic,
                fields.has("partition") ? fields.integer("partition") : null,
                fields.has("timestamp") ? fields.number("timestamp") : null,
                fields.bytes("key"),
                fields.bytes("value"));
        for (JsonNode header : fields.json().path("headers")) {
            record.headers().add(header.path(0).asText(), Request.decode(header.path(1)));
        }
        return record;
    }

    private static Object outcome(Future<RecordMetadata> future) throws InterruptedException {
        try {
            RecordMetadata written = future.get();
            return new Position(written.partition(), written.offset());
        } catch (ExecutionException failure) {
            return Map.of("error", JavaPeer.explain(failure));
        }
    }

    Totals fill(Request request) throws IOException, InterruptedException {
        var series = new Series(request);
        long start = request.number("start", 0);
        long count = request.number("count");
        double rate = request.json().path("rate").asDouble(Double.POSITIVE_INFINITY);
        long burst = (long) Math.ceil(rate / BURSTS_PER_SECOND);
        var acknowledged = new AtomicLong();
        try (PrintStream log = openLog(request)) {
            long began = System.nanoTime();
            for (long sent = 0; sent < count; sent++) {
                if (sent % burst == 0) {
                    flushAndPause(began + (long) (sent / rate * 1e9));
                }
                long n = start + sent;
                producer.send(series.record(n), (written, failure) -> {
                    if (failure == null) {
                        acknowledged.incrementAndGet();
                        log.print(written.partition() + " " + written.offset() + " " + n + "\n");
                    }
                });
            }
            producer.flush();
        }
        return new Totals(acknowledged.get(), count - acknowledged.get());
    }

    /** Without the flush, the long linger would hide the rate from readers. */
    private void flushAndPause(long untilNanoTime) throws InterruptedException {
        producer.flush();
        TimeUnit.NANOSECONDS.sleep(untilNanoTime - System.nanoTime());
    }

    private static PrintStream openLog(Request request) throws IOException {
        boolean wanted = request.has("log");
        return new PrintStream(
                wanted ? new FileOutputStream(request.text("log"), true) : OutputStream.nullOutputStream());
    }

    /** Records that carry their own number, so that a reader can check them without a copy. */
    private record Series(String topic, int partitions, int size, boolean repeatByte) {
        Series(Request request) {
            this(request.text("topic"), request.integer("partitions"), request.integer("size"),
                    request.flag("repeat_byte"));
        }

        ProducerRecord<byte[], byte[]> record(long n) {
            byte[] key = Long.toString(n).getBytes(StandardCharsets.US_ASCII);
            byte[] value = Arrays.copyOf(key, Math.max(size, key.length + 1));
            value[key.length] = ' ';
            var random = new SplittableRandom(n);
            for (int i = key.length + 1; i < value.length; i++) {
                value[i] = (byte) (repeatByte ? 'x' : 'a' + random.nextInt(26));
            }
            return new ProducerRecord<>(topic, (int) (n % partitions), key, value);
        }
    }
}
