import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Time;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Apache's JsonConverter, with schemas. `write` prints records that have every Connect type, one a
 * line. `read` takes such lines and prints the type and value of each. It leaves out what another
 * converter need not keep: optionality, defaults, the names of structs and the order within maps.
 */
public class JsonPeer {
    private static final String TOPIC = "unused";

    private static final Schema POINT = SchemaBuilder.struct().name("test.Point")
            .field("x", Schema.INT32_SCHEMA)
            .field("label", Schema.OPTIONAL_STRING_SCHEMA)
            .build();

    private static final Schema EVERYTHING = SchemaBuilder.struct().name("test.Everything").version(1)
            .field("int8", Schema.INT8_SCHEMA)
            .field("int16", Schema.INT16_SCHEMA)
            .field("int32", Schema.INT32_SCHEMA)
            .field("int64", Schema.INT64_SCHEMA)
            .field("float", Schema.FLOAT32_SCHEMA)
            .field("double", Schema.FLOAT64_SCHEMA)
            .field("flag", Schema.BOOLEAN_SCHEMA)
            .field("text", Schema.STRING_SCHEMA)
            .field("bytes", Schema.BYTES_SCHEMA)
            .field("tags", SchemaBuilder.array(Schema.OPTIONAL_STRING_SCHEMA).build())
            .field("points", SchemaBuilder.array(POINT).build())
            .field("counts", SchemaBuilder.map(Schema.STRING_SCHEMA, Schema.OPTIONAL_INT64_SCHEMA).build())
            .field("names", SchemaBuilder.map(Schema.INT32_SCHEMA, Schema.STRING_SCHEMA).build())
            .field("point", POINT)
            .field("maybe", Schema.OPTIONAL_INT32_SCHEMA)
            .field("colour", SchemaBuilder.string().optional().defaultValue("grey").build())
            .field("price", Decimal.schema(2))
            .field("day", Date.SCHEMA)
            .field("clock", Time.SCHEMA)
            .field("at", Timestamp.SCHEMA)
            .build();

    public static void main(String[] args) throws Exception {
        try (var converter = new JsonConverter()) {
            converter.configure(Map.of("schemas.enable", "true"), false);
            switch (args[0]) {
                case "write" -> write(converter);
                case "read" -> read(converter);
                default -> throw new IllegalArgumentException(args[0]);
            }
        }
    }

    private static void write(JsonConverter converter) {
        for (Struct record : List.of(ordinary(), least(), greatest(), empty())) {
            record.validate();
            print(converter.fromConnectData(TOPIC, EVERYTHING, record));
        }
    }

    private static void read(JsonConverter converter) throws Exception {
        var json = new ObjectMapper();
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8.newDecoder()));
        for (String line; (line = lines.readLine()) != null; ) {
            SchemaAndValue data = converter.toConnectData(TOPIC, line.getBytes(UTF_8));
            if (data.schema() == null) {
                throw new IllegalArgumentException("no schema in: " + line);
            }
            var described = new LinkedHashMap<String, Object>();
            described.put("type", type(data.schema()));
            described.put("value", value(data.schema(), data.value()));
            print(json.writeValueAsString(described).getBytes(UTF_8));
        }
    }

    /** Bytes, as the charset of stdout depends on the locale. */
    private static void print(byte[] line) {
        System.out.writeBytes(line);
        System.out.write('\n');
    }

    // --- Records ---

    private static Struct empty() {
        return new Struct(EVERYTHING)
                .put("int8", (byte) 0).put("int16", (short) 0).put("int32", 0).put("int64", 0L)
                .put("float", 0f).put("double", 0d).put("flag", false)
                .put("text", "").put("bytes", new byte[0])
                .put("tags", List.of()).put("points", List.of())
                .put("counts", Map.of()).put("names", Map.of())
                .put("point", point(0, null))
                .put("price", new BigDecimal("0.00"))
                .put("day", at("1970-01-01T00:00:00Z"))
                .put("clock", at("1970-01-01T00:00:00Z"))
                .put("at", at("1970-01-01T00:00:00Z"));
    }

    private static Struct ordinary() {
        var names = new LinkedHashMap<Integer, String>();
        names.put(2, "two");
        names.put(-1, "minus one");
        var counts = new LinkedHashMap<String, Long>();
        counts.put("b", 2L);
        counts.put("a \"\u00e9\"", 1L);
        return empty()
                .put("int8", (byte) 1).put("int16", (short) 2).put("int32", 3).put("int64", 4L)
                .put("float", 0.1f).put("double", 2.5).put("flag", true)
                .put("text", "caf\u00e9 \"\ud83e\udd80\" \\\n").put("bytes", new byte[] {-1, 0})
                .put("tags", List.of("a", "")).put("points", List.of(point(1, "p"), point(2, null)))
                .put("counts", counts).put("names", names)
                .put("point", point(7, "here"))
                .put("maybe", 5).put("colour", "red")
                .put("price", new BigDecimal("1.28"))
                .put("day", at("2026-01-31T00:00:00Z"))
                .put("clock", at("1970-01-01T12:34:56.789Z"))
                .put("at", at("2026-01-31T12:00:00.123Z"));
    }

    private static Struct least() {
        return empty()
                .put("int8", Byte.MIN_VALUE).put("int16", Short.MIN_VALUE)
                .put("int32", Integer.MIN_VALUE).put("int64", Long.MIN_VALUE)
                .put("float", -Float.MAX_VALUE).put("double", -Double.MAX_VALUE)
                .put("tags", Arrays.asList(null, "b"))
                .put("counts", Collections.singletonMap("none", null))
                .put("price", new BigDecimal("-1.29"))
                .put("day", at("1969-12-31T00:00:00Z"))
                .put("at", at("1960-01-01T00:00:00.001Z"));
    }

    private static Struct greatest() {
        return empty()
                .put("int8", Byte.MAX_VALUE).put("int16", Short.MAX_VALUE)
                .put("int32", Integer.MAX_VALUE).put("int64", Long.MAX_VALUE)
                .put("float", Float.MAX_VALUE).put("double", Double.MAX_VALUE)
                .put("price", new BigDecimal("123456789012345678901234567890.12"))
                .put("day", at("9999-12-31T00:00:00Z"))
                .put("clock", at("1970-01-01T23:59:59.999Z"))
                .put("at", at("9999-12-31T23:59:59.999Z"));
    }

    private static Struct point(int x, String label) {
        return new Struct(POINT).put("x", x).put("label", label);
    }

    private static java.util.Date at(String instant) {
        return java.util.Date.from(Instant.parse(instant));
    }

    // --- Descriptions ---

    private static Object type(Schema schema) {
        return switch (String.valueOf(schema.name())) {
            case Decimal.LOGICAL_NAME -> "Decimal(" + schema.parameters().get(Decimal.SCALE_FIELD) + ")";
            case Date.LOGICAL_NAME -> "Date";
            case Time.LOGICAL_NAME -> "Time";
            case Timestamp.LOGICAL_NAME -> "Timestamp";
            default -> plainType(schema);
        };
    }

    private static Object plainType(Schema schema) {
        return switch (schema.type()) {
            case ARRAY -> Map.of("array", type(schema.valueSchema()));
            case MAP -> Map.of("map", List.of(type(schema.keySchema()), type(schema.valueSchema())));
            case STRUCT -> {
                var fields = new LinkedHashMap<String, Object>();
                schema.fields().forEach(field -> fields.put(field.name(), type(field.schema())));
                yield Map.of("struct", fields);
            }
            default -> schema.type().getName();
        };
    }

    private static Object value(Schema schema, Object value) {
        if (value instanceof BigDecimal decimal) {
            return decimal.toPlainString();
        }
        if (value instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        }
        if (value instanceof java.util.Date date) {
            var time = date.toInstant().atOffset(ZoneOffset.UTC);
            return switch (schema.name()) {
                case Date.LOGICAL_NAME -> time.toLocalDate().toString();
                case Time.LOGICAL_NAME -> time.toLocalTime().toString();
                default -> time.toInstant().toString();
            };
        }
        if (value instanceof List<?> items) {
            return items.stream().map(item -> value(schema.valueSchema(), item)).toList();
        }
        if (value instanceof Map<?, ?> map) {
            var pairs = new ArrayList<List<Object>>();
            map.forEach((key, item) -> pairs.add(
                    Arrays.asList(value(schema.keySchema(), key), value(schema.valueSchema(), item))));
            pairs.sort(Comparator.comparing(Object::toString));
            return pairs;
        }
        if (value instanceof Struct struct) {
            var fields = new LinkedHashMap<String, Object>();
            for (Field field : schema.fields()) {
                fields.put(field.name(), value(field.schema(), struct.get(field)));
            }
            return fields;
        }
        return value;
    }
}
