import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.function.Predicate;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.AlterConfigOp.OpType;
import org.apache.kafka.clients.admin.Config;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.ElectionNotNeededException;
import org.apache.kafka.common.message.MetadataResponseData.MetadataResponsePartition;
import org.apache.kafka.common.protocol.Errors;

/** The ops on topics. Each returns once its effect can be seen, so that tests need no sleeps. */
final class Topics {
    private static final int NO_LEADER = -1;

    record PartitionState(int partition, int leader, List<Integer> replicas, List<Integer> isr) {}

    private final Cluster cluster;
    private final Admin admin;

    Topics(Cluster cluster) {
        this.cluster = cluster;
        this.admin = cluster.admin;
    }

    void create(Request request) throws Exception {
        NewTopic topic = request.has("assignment") ? placedByCaller(request) : placedByKafka(request);
        admin.createTopics(List.of(topic.configs(request.config()))).all().get();
        var assignment = topic.replicasAssignments();
        awaitLeaders(topic.name(), assignment == null ? topic.numPartitions() : assignment.size());
    }

    private static NewTopic placedByKafka(Request request) {
        short replicas = (short) request.number("replicas", 1);
        return new NewTopic(request.text("topic"), request.integer("partitions"), replicas);
    }

    private static NewTopic placedByCaller(Request request) {
        Map<Integer, List<Integer>> assignment = new HashMap<>();
        for (var nodes : request.list("assignment", ids -> Request.elements(ids, JsonNode::asInt))) {
            assignment.put(assignment.size(), nodes);
        }
        return new NewTopic(request.text("topic"), assignment);
    }

    void delete(Request request) throws Exception {
        String topic = request.text("topic");
        admin.deleteTopics(List.of(topic)).all().get();
        cluster.awaitOnEveryBroker(
                topic, seen -> seen.errorCode() == Errors.UNKNOWN_TOPIC_OR_PARTITION.code());
    }

    void addPartitions(Request request) throws Exception {
        String topic = request.text("topic");
        int total = request.integer("total");
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(total))).all().get();
        awaitLeaders(topic, total);
    }

    /** A null value restores the default. */
    void alter(Request request) throws Exception {
        var topic = new ConfigResource(ConfigResource.Type.TOPIC, request.text("topic"));
        List<AlterConfigOp> changes = new ArrayList<>();
        request.config().forEach((name, value) -> changes.add(
                new AlterConfigOp(new ConfigEntry(name, value), value == null ? OpType.DELETE : OpType.SET)));
        admin.incrementalAlterConfigs(Map.of(topic, changes)).all().get();
        Cluster.await("the new settings", () -> {
            Config config = admin.describeConfigs(List.of(topic)).all().get().get(topic);
            return changes.stream().allMatch(change -> shows(config, change.configEntry()));
        });
    }

    private static boolean shows(Config config, ConfigEntry wanted) {
        ConfigEntry actual = config.get(wanted.name());
        if (actual.source() != ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG) {
            return wanted.value() == null;
        }
        // The broker rewrites fractions: "0" comes back as "0.0".
        if (actual.type() == ConfigEntry.ConfigType.DOUBLE && wanted.value() != null) {
            return Double.valueOf(actual.value()).equals(Double.valueOf(wanted.value()));
        }
        return actual.value().equals(wanted.value());
    }

    void deleteRecords(Request request) throws Exception {
        var records = RecordsToDelete.beforeOffset(request.number("before"));
        admin.deleteRecords(Map.of(request.partition(), records)).all().get();
    }

    List<PartitionState> describe(String topic) throws Exception {
        var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
        return description.partitions().stream()
                .map(Topics::state)
                .sorted(Comparator.comparing(PartitionState::partition))
                .toList();
    }

    private static PartitionState state(TopicPartitionInfo info) {
        int leader = info.leader() == null ? NO_LEADER : info.leader().id();
        return new PartitionState(info.partition(), leader, ids(info.replicas()), ids(info.isr()));
    }

    private static List<Integer> ids(List<Node> nodes) {
        return nodes.stream().map(Node::id).toList();
    }

    void reassign(Request request) throws Exception {
        TopicPartition partition = request.partition();
        List<Integer> replicas = request.list("replicas", JsonNode::asInt);
        var target = Optional.of(new NewPartitionReassignment(replicas));
        admin.alterPartitionReassignments(Map.of(partition, target)).all().get();
        // Added replicas are listed from the start, long before they have caught up.
        Cluster.await("the reassignment", () ->
                admin.listPartitionReassignments(Set.of(partition)).reassignments().get().isEmpty());
        awaitPartition(partition, seen -> seen.replicaNodes().equals(replicas));
    }

    /** Waits for a candidate if there is none yet, as just after a restart. */
    void elect(Request request) throws Exception {
        TopicPartition partition = request.partition();
        boolean unclean = request.flag("unclean");
        ElectionType type = unclean ? ElectionType.UNCLEAN : ElectionType.PREFERRED;
        Cluster.await("a candidate", () -> tryElection(type, partition));
        awaitPartition(partition, seen ->
                unclean ? seen.leaderId() != NO_LEADER : seen.leaderId() == seen.replicaNodes().get(0));
    }

    private boolean tryElection(ElectionType type, TopicPartition partition) throws Exception {
        var failure = admin.electLeaders(type, Set.of(partition)).partitions().get().get(partition);
        if (failure.isEmpty() || failure.get() instanceof ElectionNotNeededException) {
            return true;
        }
        throw new ExecutionException(failure.get());
    }

    List<Long> endOffsets(String topic) throws Exception {
        Map<TopicPartition, OffsetSpec> query = new HashMap<>();
        for (PartitionState state : describe(topic)) {
            query.put(new TopicPartition(topic, state.partition()), OffsetSpec.latest());
        }
        var ends = admin.listOffsets(query).all().get();
        return ends.keySet().stream().sorted(Partition.ORDER).map(p -> ends.get(p).offset()).toList();
    }

    /** A leader is named before it has opened its log, so ask it for an offset too. */
    private void awaitLeaders(String topic, int partitions) throws Exception {
        cluster.awaitOnEveryBroker(topic, seen ->
                seen.partitions().stream().filter(p -> p.leaderId() != NO_LEADER).count() == partitions);
        Cluster.await("the leaders of " + topic, () -> endOffsets(topic).size() == partitions);
    }

    private void awaitPartition(TopicPartition partition, Predicate<MetadataResponsePartition> condition)
            throws Exception {
        cluster.awaitOnEveryBroker(partition.topic(), seen -> seen.partitions().stream()
                .anyMatch(p -> p.partitionIndex() == partition.partition() && condition.test(p)));
    }
}
