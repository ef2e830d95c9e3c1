import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Runs Kafka's command-line tools, each in a JVM of its own because they exit when done. */
final class Tools {
    static String run(Request request) throws IOException, InterruptedException {
        Path errors = Files.createTempFile("java-peer", ".stderr");
        try {
            Process tool = new ProcessBuilder(command(request)).redirectError(errors.toFile()).start();
            tool.getOutputStream().close();
            String output = new String(tool.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
            int status = tool.waitFor();
            if (status != 0) {
                throw new IOException("exit status " + status + ": " + output + Files.readString(errors));
            }
            return output;
        } finally {
            Files.delete(errors);
        }
    }

    static void stopAll() {
        ProcessHandle.current().children().forEach(ProcessHandle::destroyForcibly);
    }

    private static List<String> command(Request request) {
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), request.text("class")));
        command.addAll(request.list("args", JsonNode::asText));
        return command;
    }
}
