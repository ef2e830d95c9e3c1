import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.kafka.common.TopicPartition;

/** Typed access to the fields of a request, or of an object inside one. Null counts as absent. */
record Request(JsonNode json) {
    boolean has(String field) {
        return json.hasNonNull(field);
    }

    String text(String field) {
        return required(field).asText();
    }

    long number(String field) {
        JsonNode value = required(field);
        if (!value.isNumber()) {
            throw new IllegalArgumentException("field " + field + " is not a number");
        }
        return value.asLong();
    }

    long number(String field, long fallback) {
        return has(field) ? number(field) : fallback;
    }

    int integer(String field) {
        return Math.toIntExact(number(field));
    }

    boolean flag(String field) {
        return json.path(field).asBoolean();
    }

    byte[] bytes(String field) {
        return decode(json.path(field));
    }

    <T> List<T> list(String field, Function<JsonNode, T> convert) {
        return elements(required(field), convert);
    }

    /** Takes one comma-separated string, or a list. */
    String brokers() {
        boolean isList = required("brokers").isArray();
        return isList ? String.join(",", list("brokers", JsonNode::asText)) : text("brokers");
    }

    TopicPartition partition() {
        return new TopicPartition(text("topic"), integer("partition"));
    }

    Map<String, String> config() {
        Map<String, String> config = new HashMap<>();
        for (var setting : json.path("config").properties()) {
            config.put(setting.getKey(), setting.getValue().asText(null));
        }
        return config;
    }

    static byte[] decode(JsonNode base64) {
        boolean absent = base64.isNull() || base64.isMissingNode();
        return absent ? null : Base64.getDecoder().decode(base64.asText());
    }

    static <T> List<T> elements(JsonNode array, Function<JsonNode, T> convert) {
        List<T> elements = new ArrayList<>();
        array.forEach(element -> elements.add(convert.apply(element)));
        return elements;
    }

    private JsonNode required(String field) {
        if (!has(field)) {
            throw new IllegalArgumentException("field " + field + " is missing");
        }
        return json.get(field);
    }
}
