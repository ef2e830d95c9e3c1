import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.message.MetadataResponseData.MetadataResponseTopic;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.quota.ClientQuotaFilter;
import org.apache.kafka.common.requests.AbstractResponse;
import org.apache.kafka.common.requests.MetadataRequest;
import org.apache.kafka.common.requests.MetadataResponse;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.utils.Utils;

/** An admin client for one request, and ways to wait until a change has taken effect. */
final class Cluster implements AutoCloseable {
    static final Duration PATIENCE = Duration.ofSeconds(60);
    /** Short, so that a frozen broker is soon passed over. */
    private static final int REQUEST_TIMEOUT_MS = 5000;
    private static final short METADATA_VERSION = 9;

    final Admin admin;

    Cluster(String brokers) {
        admin = Admin.create(Map.of(
                "bootstrap.servers", brokers,
                "request.timeout.ms", REQUEST_TIMEOUT_MS,
                "enable.metrics.push", false));
    }

    @Override
    public void close() {
        admin.close(Duration.ZERO);
    }

    /** Without a rate, lifts the quota. */
    void setQuota(Request request) throws Exception {
        String key = "consumer_byte_rate";
        Double rate = request.has(key) ? Double.valueOf(request.number(key)) : null;
        var client = new ClientQuotaEntity(Map.of("client-id", request.text("client_id")));
        var change = new ClientQuotaAlteration.Op(key, rate);
        admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(change)))).all().get();
        await("the quota", () -> {
            var quotas = admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get();
            Double actual = quotas.getOrDefault(client, Map.of()).get(key);
            return Objects.equals(rate, actual);
        });
    }

    /** Polls a condition, through the errors that Kafka calls retriable. */
    static void await(String what, Callable<Boolean> condition) throws Exception {
        Instant deadline = Instant.now().plus(PATIENCE);
        Throwable lastFailure = null;
        while (Instant.now().isBefore(deadline)) {
            try {
                if (condition.call()) {
                    return;
                }
            } catch (ExecutionException failure) {
                if (!(failure.getCause() instanceof RetriableException)) {
                    throw failure;
                }
                lastFailure = failure;
            }
            Thread.sleep(20);
        }
        throw (Exception) new TimeoutException("gave up waiting for " + what).initCause(lastFailure);
    }

    /** Brokers learn of a change one by one, and the client under test may ask any of them. */
    void awaitOnEveryBroker(String topic, Predicate<MetadataResponseTopic> condition) throws Exception {
        for (Node broker : admin.describeCluster().nodes().get()) {
            try {
                await("topic " + topic + " on broker " + broker.id(),
                        () -> condition.test(metadata(broker, topic)));
            } catch (IOException down) {
                // A broker that is down shows no stale metadata.
            }
        }
    }

    /** The admin client cannot be told which broker to ask. */
    private static MetadataResponseTopic metadata(Node broker, String topic) throws IOException {
        var header = new RequestHeader(ApiKeys.METADATA, METADATA_VERSION, "java-peer", 0);
        var request = new MetadataRequest.Builder(List.of(topic), false).build(METADATA_VERSION);
        byte[] frame = exchange(broker, Utils.toArray(request.serializeWithHeader(header)));
        var response = (MetadataResponse) AbstractResponse.parseResponse(ByteBuffer.wrap(frame), header);
        return response.data().topics().find(topic);
    }

    private static byte[] exchange(Node broker, byte[] request) throws IOException {
        try (var socket = new Socket(broker.host(), broker.port())) {
            socket.setSoTimeout(REQUEST_TIMEOUT_MS);
            socket.setTcpNoDelay(true);
            var out = new DataOutputStream(socket.getOutputStream());
            out.writeInt(request.length);
            out.write(request);
            var in = new DataInputStream(socket.getInputStream());
            byte[] response = new byte[in.readInt()];
            in.readFully(response);
            return response;
        }
    }
}
