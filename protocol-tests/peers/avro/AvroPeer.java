import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Takes a schema's file, a file with a value in Avro's JSON, and bytes in base64. Fails unless the
 * bytes are that value, and prints its own encoding of it. That has arrays and maps in blocks that
 * state their size.
 */
public class AvroPeer {
    public static void main(String[] args) throws Exception {
        Schema schema = new Schema.Parser().parse(new File(args[0]));
        var reader = new GenericDatumReader<Object>(schema);
        Object expected = reader.read(null, DecoderFactory.get().jsonDecoder(schema, Files.readString(Path.of(args[1]))));
        Object found = reader.read(null, DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(args[2]), null));
        if (!expected.equals(found)) {
            throw new AssertionError("expected " + expected + ", found " + found);
        }
        var bytes = new ByteArrayOutputStream();
        var encoder = EncoderFactory.get().blockingBinaryEncoder(bytes, null);
        new GenericDatumWriter<Object>(schema).write(expected, encoder);
        encoder.flush();
        System.out.print(Base64.getEncoder().encodeToString(bytes.toByteArray()));
    }
}
