import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A group consumer on a thread of its own. It never commits past what it has recorded. */
final class Member implements ConsumerRebalanceListener {
    private static final Registry<Member> MEMBERS = new Registry<>();

    record Report(List<Partition> assignment, List<List<Object>> records) {}

    private final KafkaConsumer<byte[], byte[]> consumer;
    private final Map<TopicPartition, OffsetAndMetadata> uncommitted = new HashMap<>();
    private final Thread thread;
    private volatile boolean leaving;
    private volatile RuntimeException failure;

    // Shared with the threads of requests, under this object's lock.
    private final Set<TopicPartition> assignment = new HashSet<>();
    private final List<List<Object>> unreported = new ArrayList<>();

    private Member(Request request) {
        List<String> topics = request.list("topics", JsonNode::asText);
        consumer = new KafkaConsumer<>(config(request), new ByteArrayDeserializer(), new ByteArrayDeserializer());
        thread = new Thread(() -> consume(topics));
    }

    private static Map<String, Object> config(Request request) {
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", request.brokers(),
                "group.id", request.text("group"),
                "client.id", request.text("name"),
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "fetch.max.wait.ms", 100,
                "enable.metrics.push", false));
        // Heartbeats bring the news of a rebalance. In the newer protocol the broker sets their pace.
        if (!"consumer".equalsIgnoreCase(request.config().get("group.protocol"))) {
            config.put("heartbeat.interval.ms", 300);
        }
        config.putAll(request.config());
        return config;
    }

    static void join(Request request) {
        MEMBERS.add(request, () -> new Member(request)).thread.start();
    }

    static Report report(Request request) {
        return MEMBERS.get(request).takeReport();
    }

    static Report leave(Request request) throws InterruptedException {
        Member member = MEMBERS.remove(request);
        member.leaving = true;
        member.thread.join();
        return member.takeReport();
    }

    private void consume(List<String> topics) {
        try (consumer) {
            consumer.subscribe(topics, this);
            while (!leaving) {
                record(consumer.poll(Duration.ofMillis(100)));
                commit();
            }
        } catch (RuntimeException fatal) {
            failure = fatal;
        }
    }

    private synchronized void record(ConsumerRecords<byte[], byte[]> records) {
        records.forEach(r -> unreported.add(List.of(r.topic(), r.partition(), r.offset())));
        uncommitted.putAll(records.nextOffsets());
    }

    private void commit() {
        if (uncommitted.isEmpty()) {
            return;
        }
        try {
            consumer.commitSync(Map.copyOf(uncommitted));
            uncommitted.clear();
        } catch (RebalanceInProgressException | CommitFailedException | RetriableException later) {
            // The next poll settles who owns the partitions; what we keep is tried again.
        }
    }

    private synchronized Report takeReport() {
        if (failure != null) {
            throw failure;
        }
        var report = new Report(Partition.sorted(assignment), List.copyOf(unreported));
        unreported.clear();
        return report;
    }

    @Override
    public synchronized void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        assignment.addAll(partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        commit();
        onPartitionsLost(partitions);
    }

    @Override
    public synchronized void onPartitionsLost(Collection<TopicPartition> partitions) {
        assignment.removeAll(partitions);
        uncommitted.keySet().removeAll(partitions);
    }
}
