import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** The ops that look at a consumer group from outside. */
record Groups(Admin admin) {
    private static final int NO_EPOCH = -1;

    record Commit(String topic, int partition, long offset, int leaderEpoch) {}

    record Group(String state, int coordinator, String assignor, List<GroupMember> members) {}

    record GroupMember(String memberId, String clientId, String instanceId, List<Partition> partitions) {}

    List<Commit> committed(Request request) throws Exception {
        var offsets = admin.listConsumerGroupOffsets(request.text("group"))
                .partitionsToOffsetAndMetadata()
                .get();
        return offsets.keySet().stream()
                .filter(partition -> offsets.get(partition) != null)
                .sorted(Partition.ORDER)
                .map(partition -> commit(partition, offsets.get(partition)))
                .toList();
    }

    private static Commit commit(TopicPartition partition, OffsetAndMetadata offset) {
        int epoch = offset.leaderEpoch().orElse(NO_EPOCH);
        return new Commit(partition.topic(), partition.partition(), offset.offset(), epoch);
    }

    void setCommitted(Request request) throws Exception {
        var offsets = Map.of(request.partition(), new OffsetAndMetadata(request.number("offset")));
        admin.alterConsumerGroupOffsets(request.text("group"), offsets).all().get();
    }

    Group describe(Request request) throws Exception {
        String id = request.text("group");
        var group = admin.describeConsumerGroups(List.of(id)).all().get().get(id);
        return new Group(
                group.groupState().toString(),
                group.coordinator().id(),
                group.partitionAssignor(),
                group.members().stream().map(Groups::member).toList());
    }

    private static GroupMember member(MemberDescription member) {
        return new GroupMember(
                member.consumerId(),
                member.clientId(),
                member.groupInstanceId().orElse(null),
                Partition.sorted(member.assignment().topicPartitions()));
    }
}
