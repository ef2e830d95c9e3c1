import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Watches the compiler's threads, whose work a consumer that runs for days has long behind it. */
final class Jit {
    private static final long TICK_NS = 10_000_000;
    private static final List<Path> THREADS = threads();

    static long cpuNs() {
        long ticks = 0;
        for (Path thread : THREADS) {
            // After the name, the user and system times are the 12th and 13th fields.
            String stat = read(thread.resolve("stat"));
            String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ");
            ticks += Long.parseLong(fields[11]) + Long.parseLong(fields[12]);
        }
        return ticks * TICK_NS;
    }

    /** So that it does not compile during the next contender's run. */
    static void awaitRest() throws InterruptedException {
        for (long before = -1, now; (now = cpuNs()) != before; before = now) {
            Thread.sleep(100);
        }
    }

    private static List<Path> threads() {
        try (var all = Files.list(Path.of("/proc/self/task"))) {
            return all.filter(it -> read(it.resolve("comm")).contains("CompilerThre")).toList();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static String read(Path path) {
        try {
            return Files.readString(path);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
