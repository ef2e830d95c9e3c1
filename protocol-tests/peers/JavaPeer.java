import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;

/**
 * Lends Kafka's own Java clients to the tests.
 *
 * <p>Each line of stdin is a request, {@code {"id": 1, "op": "read", ...}}. Each line of stdout is
 * an answer, {@code {"id": 1, "ok": ...}} or {@code {"id": 1, "error": "..."}}. Requests run side
 * by side, so that one JVM can serve a whole test run. Bytes travel as base64.
 */
public final class JavaPeer {
    private static final int EXIT_GRACE_SECONDS = 30;
    private static final PrintStream ANSWERS = System.out;
    private static final ObjectMapper JSON = newMapper();

    public static void main(String[] args) throws Exception {
        System.setOut(System.err); // A library's stray print must not pass for an answer.
        ExecutorService threads = Executors.newCachedThreadPool();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        requests.lines().forEach(line -> threads.execute(() -> write(answer(line))));
        threads.shutdown();
        threads.awaitTermination(EXIT_GRACE_SECONDS, TimeUnit.SECONDS);
        Tools.stopAll();
        System.exit(0);
    }

    private static Object perform(Request request) throws Exception {
        String op = request.text("op");
        return switch (op) {
            case "open_producer" -> done(Writer::open, request);
            case "send" -> Writer.named(request).send(request);
            case "fill" -> Writer.named(request).fill(request);
            case "begin" -> done(r -> Writer.named(r).begin(), request);
            case "commit" -> done(r -> Writer.named(r).commit(), request);
            case "abort" -> done(r -> Writer.named(r).abort(), request);
            case "close_producer" -> done(Writer::close, request);
            case "read" -> TopicReader.read(request);
            case "is_stable" -> TopicReader.isStable(request);
            case "numbers" -> TopicReader.numbers(request);
            case "join" -> done(Member::join, request);
            case "member" -> Member.report(request);
            case "leave" -> Member.leave(request);
            case "config_names" -> List.of(
                    ConsumerConfig.configNames(), ProducerConfig.configNames(), AdminClientConfig.configNames());
            case "tool" -> Tools.run(request);
            default -> administer(op, request);
        };
    }

    private static Object administer(String op, Request request) throws Exception {
        if (!request.has("brokers")) {
            throw new IllegalArgumentException("op " + op + " is unknown or lacks brokers");
        }
        try (var cluster = new Cluster(request.brokers())) {
            var topics = new Topics(cluster);
            var groups = new Groups(cluster.admin);
            return switch (op) {
                case "create_topic" -> done(topics::create, request);
                case "delete_topic" -> done(topics::delete, request);
                case "add_partitions" -> done(topics::addPartitions, request);
                case "alter_topic" -> done(topics::alter, request);
                case "delete_records" -> done(topics::deleteRecords, request);
                case "describe_topic" -> topics.describe(request.text("topic"));
                case "reassign" -> done(topics::reassign, request);
                case "elect" -> done(topics::elect, request);
                case "end_offsets" -> topics.endOffsets(request.text("topic"));
                case "committed" -> groups.committed(request);
                case "set_committed" -> done(groups::setCommitted, request);
                case "describe_group" -> groups.describe(request);
                case "set_scram" -> done(new Users(cluster.admin)::setScram, request);
                case "deny" -> done(new Users(cluster.admin)::deny, request);
                case "set_quota" -> done(cluster::setQuota, request);
                default -> throw new IllegalArgumentException("op " + op + " is unknown");
            };
        }
    }

    private interface Action {
        void run(Request request) throws Exception;
    }

    /** Runs an op that has no result. */
    private static Object done(Action action, Request request) throws Exception {
        action.run(request);
        return null;
    }

    private static Map<String, Object> answer(String line) {
        Map<String, Object> answer = new LinkedHashMap<>();
        try {
            var request = new Request(JSON.readTree(line));
            answer.put("id", request.number("id"));
            answer.put("ok", perform(request));
        } catch (Throwable failure) { // Even out of memory, the caller must not wait forever.
            answer.put("error", explain(failure));
        }
        return answer;
    }

    private static synchronized void write(Map<String, Object> answer) {
        try {
            ANSWERS.writeBytes(JSON.writeValueAsBytes(answer));
        } catch (IOException | OutOfMemoryError failure) {
            write(Map.of("id", answer.get("id"), "error", explain(failure)));
            return;
        }
        ANSWERS.println();
        ANSWERS.flush();
    }

    static String explain(Throwable failure) {
        Throwable cause = failure.getCause();
        if (failure instanceof ExecutionException && cause != null) {
            return explain(cause);
        }
        String text = failure.getClass().getSimpleName() + ": " + failure.getMessage();
        return cause == null ? text : text + "; caused by " + explain(cause);
    }

    /** Jackson's default limit on strings is too low for the largest records. */
    private static ObjectMapper newMapper() {
        var limits = StreamReadConstraints.builder().maxStringLength(Integer.MAX_VALUE).build();
        return new ObjectMapper(JsonFactory.builder().streamReadConstraints(limits).build())
                .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);
    }
}
