import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Makes the measurement of src/meter.rs, with the checksum of src/digest.rs. */
final class Meter {
    private static final OperatingSystemMXBean SYSTEM =
            ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

    /** The CPU time is that of all threads but the compiler's, so the collector's is in it. */
    private record Mark(long wallNs, long cpuNs, long compilingNs, long rows) {
        static Mark now(long rows) {
            long compilingNs = Jit.cpuNs();
            long cpuNs = SYSTEM.getProcessCpuTime() - compilingNs;
            return new Mark(System.nanoTime(), cpuNs, compilingNs, rows);
        }
    }

    private final Mark start = Mark.now(0);
    private Mark first;
    private Mark last;
    private long rows;
    private long checksum;

    long rows() {
        return rows;
    }

    void touch(ConsumerRecord<ByteBuffer, ByteBuffer> record) {
        long position = mix(record.partition(), record.offset());
        checksum += mix(mix(position, edges(record.key())), edges(record.value()));
        rows++;
    }

    void endBatch(long records) {
        if (first == null && rows > 0) {
            first = Mark.now(rows);
        }
        if (rows >= records) {
            last = Mark.now(rows);
        }
    }

    String toJson() throws IOException {
        return "{\"rows\":" + rows
                + ",\"checksum\":" + Long.toUnsignedString(checksum)
                + ",\"timed_rows\":" + (last.rows - first.rows)
                + ",\"cpu_ns\":" + (last.cpuNs - first.cpuNs)
                + ",\"wall_ns\":" + (last.wallNs - first.wallNs)
                + ",\"starting_cpu_ns\":" + (first.cpuNs - start.cpuNs)
                + ",\"compiling_cpu_ns\":" + (last.compilingNs - first.compilingNs)
                + ",\"peak_rss_kib\":" + peakRssKib()
                + "}";
    }

    private static long peakRssKib() throws IOException {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.split("VmHWM:\\s*")[1].split(" ")[0]);
    }

    private static long edges(ByteBuffer bytes) {
        if (bytes == null) {
            return -1;
        }
        int length = bytes.remaining();
        if (length < 8) {
            return length;
        }
        long head = Long.reverseBytes(bytes.getLong(bytes.position()));
        long tail = Long.reverseBytes(bytes.getLong(bytes.limit() - 8));
        return mix(head, tail) ^ length;
    }

    private static long mix(long state, long word) {
        return Long.rotateLeft(state * 0x9e3779b97f4a7c15L, 29) ^ word;
    }
}
