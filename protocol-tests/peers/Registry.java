import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/** Clients that live from one request to the next, under the request's {@code name}. */
final class Registry<T> {
    private final Map<String, T> clients = new ConcurrentHashMap<>();

    synchronized T add(Request request, Supplier<T> open) {
        String name = request.text("name");
        if (clients.containsKey(name)) {
            throw new IllegalArgumentException("the name " + name + " is taken");
        }
        return clients.computeIfAbsent(name, unused -> open.get());
    }

    T get(Request request) {
        return existing(request, clients.get(request.text("name")));
    }

    T remove(Request request) {
        return existing(request, clients.remove(request.text("name")));
    }

    private T existing(Request request, T client) {
        if (client == null) {
            throw new IllegalArgumentException("nothing is named " + request.text("name"));
        }
        return client;
    }
}
