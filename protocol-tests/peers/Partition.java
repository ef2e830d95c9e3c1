import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import org.apache.kafka.common.TopicPartition;

/** A partition as answers show it. */
record Partition(String topic, int partition) {
    static final Comparator<TopicPartition> ORDER =
            Comparator.comparing(TopicPartition::topic).thenComparing(TopicPartition::partition);

    static List<Partition> sorted(Collection<TopicPartition> partitions) {
        return partitions.stream()
                .sorted(ORDER)
                .map(p -> new Partition(p.topic(), p.partition()))
                .toList();
    }
}
