"""Sends one script of requests to a distributed Connect worker, and prints its answers.

usage: connect_requests.py URL DIR PREFIX [--bodies]

The output maps each step to its status code and the shape of its body, and is the same
for workers that behave alike. `--bodies` adds the requests and the answers in full.

The worker must have no connectors, use StringConverter, and be able to reach DIR.
Names start with PREFIX. The topic PREFIX-lines must be absent, or empty with one
partition. The script waits for stored offsets, so offset.flush.interval.ms should be
short.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

PATIENCE_SECONDS = 90
SOURCE = "org.apache.kafka.connect.file.FileStreamSourceConnector"
SINK = "org.apache.kafka.connect.file.FileStreamSinkConnector"
JSON = "application/json"
LINES = ["one\n", "two\n", "three\n"]
TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
}

# --- Shapes ---


def shape(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        if key == "configs":
            return settings_shape(value)
        shapes = {json.dumps(shape(item), sort_keys=True) for item in value}
        return [json.loads(text) for text in sorted(shapes)]
    if isinstance(value, dict):
        if key == "config":
            return {"*": shape(list(value.values()))}
        return {name: shape(item, name) for name, item in value.items()}
    if key in ("state", "status", "type", "error_code"):
        return value
    if key == "error_count":
        return "zero" if value == 0 else "some"
    return TYPE_NAMES[type(value)]


def settings_shape(settings: list[Any]) -> Any:
    """The union of the keys, as each worker has settings of its own."""
    objects = [item for item in settings if isinstance(item, dict)]
    names = {name for item in objects for name in item}
    union = {name: settings_shape([o.get(name) for o in objects]) for name in names}
    return union or "any"


def config_shape(body: Any) -> Any:
    return shape(body, "config")


def info_shape(body: Any) -> Any:
    """A new connector's tasks may or may not have been planned yet."""
    return {**shape(body), "tasks": type(body["tasks"]).__name__}


def plugins_shape(body: Any) -> Any:
    """Only what both have, as each worker has plug-ins of its own."""
    endings = (SOURCE, SINK, ".JsonConverter")
    return shape([plugin for plugin in body if plugin["class"].endswith(endings)])


# --- Requests ---


@dataclass
class Answer:
    status: int
    text: str
    content_type: str | None
    location: str | None

    @property
    def body(self) -> Any:
        """The text itself, if it is not JSON."""
        try:
            return json.loads(self.text)
        except ValueError:
            return self.text

    def asks_to_retry(self) -> bool:
        """Only the message tells a rebalance from a name that is taken."""
        return self.status == 409 and "already exists" not in self.text


def path_of(name: str) -> str:
    return f"/connectors/{quote(name, safe='')}"


class Worker:
    def __init__(self, url: str, prefix: str, bodies: bool) -> None:
        self.address = urlsplit(url).netloc
        self.prefix = prefix
        self.bodies = bodies
        self.steps: dict[str, Any] = {}

    def send(
        self, method: str, path: str, body: Any = None, content_type: str = JSON
    ) -> Answer:
        """Bytes are sent as they are, and anything else as JSON."""
        headers = {} if body is None else {"Content-Type": content_type}
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body, ensure_ascii=False).encode()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            connection = HTTPConnection(self.address, timeout=PATIENCE_SECONDS)
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            answer = Answer(
                reply.status,
                reply.read().decode(),
                reply.getheader("Content-Type"),
                reply.getheader("Location"),
            )
            connection.close()
            if not answer.asks_to_retry():
                return answer
            if time.monotonic() > deadline:
                sys.exit(f"{method} {path} stays at {answer}")
            time.sleep(0.1)

    def step(
        self,
        name: str,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = JSON,
        reduce: Callable[[Any], Any] = shape,
    ) -> None:
        answer = self.send(method, path, body, content_type)
        self.record(name, f"{method} {path}", body, answer, reduce)

    def step_when(self, name: str, path: str, ready: Callable[[Any], object]) -> None:
        """Records the very answer that was awaited, as the next may differ."""
        self.record(name, f"GET {path}", None, self.wait(path, ready), shape)

    def record(
        self,
        name: str,
        request: str,
        body: Any,
        answer: Answer,
        reduce: Callable[[Any], Any],
    ) -> None:
        assert name not in self.steps, name
        found = (reduce if answer.status < 300 else shape)(answer.body)
        # Names of connectors are keys in some bodies.
        text = json.dumps(found, sort_keys=True).replace(f'"{self.prefix}-', '"PREFIX-')
        step = {"status": answer.status, "shape": json.loads(text)}
        if not answer.text:
            step["shape"] = "empty"
        if answer.location is not None:
            step["location"] = True
        if self.bodies:
            step["full"] = {
                "request": request,
                "sent": body.decode() if isinstance(body, bytes) else body,
                "content_type": answer.content_type,
                "location": answer.location,
                "body": answer.body,
            }
        self.steps[name] = step

    def wait(
        self, path: str, ready: Callable[[Any], object], status: int = 200
    ) -> Answer:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            answer = self.send("GET", path)
            if answer.status == status and ready(answer.body):
                return answer
            if time.monotonic() > deadline:
                last = next(reversed(self.steps), "the start")
                sys.exit(f"after {last!r}, GET {path} stays at {answer}")
            time.sleep(0.1)

    def settle(self, path: str, state: str, *tasks: str) -> None:
        self.wait(f"{path}/status", is_in(state, *tasks))
        self.wait(f"{path}/tasks", lambda found: len(found) == len(tasks))

    def remove(self, path: str) -> None:
        self.send("DELETE", path)
        self.wait(f"{path}/status", lambda _: True, 404)


def is_in(state: str, *tasks: str) -> Callable[[Any], bool]:
    def check(status: Any) -> bool:
        states = [part["state"] for part in [status["connector"], *status["tasks"]]]
        return states == [state, *tasks]

    return check


def offsets(partition: Any, offset: Any) -> Any:
    return {"offsets": [{"partition": partition, "offset": offset}]}


def without(config: dict[str, str], key: str) -> dict[str, str]:
    return {name: value for name, value in config.items() if name != key}


# --- The script ---


class Script:
    def __init__(self, worker: Worker, folder: Path, prefix: str) -> None:
        self.worker = worker
        self.prefix = prefix
        self.topic = f"{prefix}-lines"
        self.input = folder / f"{prefix}-in.txt"
        self.output = folder / f"{prefix}-out.txt"
        self.empty = folder / f"{prefix}-empty.txt"
        self.source = path_of(f"{prefix}-source")
        self.sink = path_of(f"{prefix}-sink")
        self.source_config = {
            "connector.class": SOURCE,
            "file": str(self.input),
            "topic": self.topic,
            # The broker does not create topics by itself.
            "topic.creation.default.partitions": "1",
            "topic.creation.default.replication.factor": "1",
        }
        self.idle_config = {**self.source_config, "file": str(self.empty)}
        self.sink_config = {
            "connector.class": SINK,
            "file": str(self.output),
            "topics": self.topic,
        }

    def run(self) -> None:
        self.input.write_text("".join(LINES))
        self.empty.write_text("")
        self.output.unlink(missing_ok=True)
        self.cluster()
        self.plugins()
        self.validation()
        self.bad_requests()
        self.bad_connectors()
        self.unknown_connector()
        self.create_source()
        self.create_sink()
        self.unknown_tasks()
        self.topics()
        self.change_config()
        self.restarts()
        self.pause()
        self.sink_offsets()
        self.source_offsets()
        self.delete()
        self.initial_states()
        self.unusual_connectors()
        self.failed_task()
        self.worker.step("list: at the end", "GET", "/connectors")

    def cluster(self) -> None:
        w = self.worker
        w.step_when("health", "/health", lambda _: True)
        w.step("root", "GET", "/")
        w.step("list: empty", "GET", "/connectors")
        w.step("list: empty, expanded", "GET", "/connectors?expand=status")

    def plugins(self) -> None:
        step, root = self.worker.step, "/connector-plugins"
        step("plugins", "GET", root, reduce=plugins_shape)
        every = f"{root}?connectorsOnly=false"
        step("plugins: all", "GET", every, reduce=plugins_shape)
        for case, plugin in {
            "source": SOURCE,
            "sink": SINK,
            "simple name": "FileStreamSinkConnector",
            "alias": "FileStreamSink",
            "converter": "org.apache.kafka.connect.json.JsonConverter",
            "unknown": "NoSuchConnector",
        }.items():
            path = f"{root}/{plugin}/config"
            step(f"plugin settings: {case}", "GET", path, reduce=settings_shape)
        path = f"{root}/{SOURCE}/config?version="
        step("plugin settings: latest", "GET", f"{path}latest", reduce=settings_shape)
        step("plugin settings: unknown version", "GET", f"{path}99.0.0")

    def validation(self) -> None:
        source = {**self.source_config, "name": f"{self.prefix}-source"}
        sink = {**self.sink_config, "name": f"{self.prefix}-sink"}
        unknown = "NoSuchConnector"
        for case, (plugin, config) in {
            "source": (SOURCE, source),
            "sink": (SINK, sink),
            "simple name": ("FileStreamSourceConnector", source),
            "alias": ("FileStreamSource", source),
            "no name": (SOURCE, self.source_config),
            "missing setting": (SOURCE, without(source, "topic")),
            "bad number": (SOURCE, {**source, "batch.size": "many"}),
            "sink without topics": (SINK, without(sink, "topics")),
            "no class": (SOURCE, without(source, "connector.class")),
            "other class": (SINK, source),
            "unknown class": (unknown, {**source, "connector.class": unknown}),
        }.items():
            path = f"/connector-plugins/{plugin}/config/validate"
            self.worker.step(f"validate: {case}", "PUT", path, config)

    def bad_requests(self) -> None:
        step = self.worker.step
        step("unknown route", "GET", "/no-such-route")
        step("unknown route: below a connector", "GET", f"{self.source}/no-such-route")
        step("wrong method", "DELETE", "/connectors")
        step("wrong method: pause", "GET", f"{self.source}/pause")
        good = {"name": f"{self.prefix}-refused", "config": self.idle_config}
        for kind in ["text/plain", "application/x-www-form-urlencoded"]:
            step(
                f"content type: {kind}", "POST", "/connectors", good, content_type=kind
            )
        for case, body in {
            "not JSON": b"{name",
            "cut short": b'{"name": "a", "config": {',
            "empty": b"",
            "array": b"[]",
        }.items():
            step(f"create: body is {case}", "POST", "/connectors", body)
        step("put: body is not JSON", "PUT", f"{self.source}/config", b"{name")

    def bad_connectors(self) -> None:
        name, idle = f"{self.prefix}-refused", self.idle_config
        configs: dict[str, Any] = {
            "name mismatch": {**idle, "name": f"{self.prefix}-other"},
            "no class": without(idle, "connector.class"),
            "unknown class": {**idle, "connector.class": "NoSuchConnector"},
            "missing setting": without(idle, "topic"),
            "bad number": {**idle, "tasks.max": "many"},
            "no tasks": {**idle, "tasks.max": "0"},
            "unknown converter": {**idle, "value.converter": "NoSuchConverter"},
            "nested value": {**idle, "topic": {"a": "b"}},
            "sink without topics": without(self.sink_config, "topics"),
            "sink with topics and regex": {**self.sink_config, "topics.regex": name},
        }
        for case, body in {
            "no name": {"config": idle},
            "empty name": {"name": "", "config": idle},
            "blank name": {"name": "  ", "config": idle},
            "control character in name": {"name": f"{name}\x01a", "config": idle},
            "no config": {"name": name},
            "bad initial state": {"name": name, "config": idle, "initial_state": "UP"},
            **{case: {"name": name, "config": c} for case, c in configs.items()},
        }.items():
            self.worker.step(f"create: {case}", "POST", "/connectors", body)
        for case in ["name mismatch", "unknown class", "missing setting"]:
            path = f"{path_of(name)}/config"
            self.worker.step(f"put: {case}", "PUT", path, configs[case])
        self.worker.step("list: after refusals", "GET", "/connectors")

    def unknown_connector(self) -> None:
        path = path_of(f"{self.prefix}-unknown")
        for method, routes in {
            "GET": [
                "",
                "/config",
                "/status",
                "/tasks",
                "/tasks/0/status",
                "/offsets",
                "/topics",
            ],
            "POST": ["/restart", "/restart?includeTasks=true", "/tasks/0/restart"],
            "PUT": ["/pause", "/resume", "/stop", "/topics/reset"],
            "DELETE": ["", "/offsets"],
        }.items():
            for route in routes:
                self.worker.step(f"unknown: {method} N{route}", method, path + route)
        for route, body in {
            "/config": {"topic": self.topic},
            "/offsets": offsets({"filename": str(self.input)}, {"position": 0}),
        }.items():
            self.worker.step(f"unknown: PATCH N{route}", "PATCH", path + route, body)

    def create_source(self) -> None:
        w, path = self.worker, self.source
        body = {"name": f"{self.prefix}-source", "config": self.source_config}
        w.step("create", "POST", "/connectors", body, reduce=info_shape)
        w.settle(path, "RUNNING", "RUNNING")
        w.step("create: duplicate", "POST", "/connectors", body)
        w.step("list", "GET", "/connectors")
        w.step("list: trailing slash", "GET", "/connectors/")
        self.describe("source", path, "RUNNING", "RUNNING")
        w.step("source: task status", "GET", f"{path}/tasks/0/status")
        w.step("source: tasks-config", "GET", f"{path}/tasks-config")

    def create_sink(self) -> None:
        w, path = self.worker, self.sink
        # The topic is sure to exist only once the source has written to it.
        size = self.input.stat().st_size

        def is_stored(body: Any) -> bool:
            found = [(o["partition"], o["offset"]["position"]) for o in body["offsets"]]
            return found == [({"filename": str(self.input)}, size)]

        w.step_when("source offsets: running", f"{self.source}/offsets", is_stored)
        w.step("put: new", "PUT", f"{path}/config", self.sink_config, reduce=info_shape)
        self.describe("sink", path, "RUNNING", "RUNNING")
        stored = offsets(self.sink_partition(), {"kafka_offset": len(LINES)})
        w.step_when("sink offsets: running", f"{path}/offsets", stored.__eq__)
        if (text := self.output.read_text()) != "".join(LINES):
            sys.exit(f"the sink has written {text!r}")
        for query in ["status", "info", "status&expand=info", "nothing"]:
            w.step(f"list: expand={query}", "GET", f"/connectors?expand={query}")

    def describe(self, case: str, path: str, state: str, *tasks: str) -> None:
        w = self.worker
        w.settle(path, state, *tasks)
        w.step_when(f"{case}: status", f"{path}/status", is_in(state, *tasks))
        w.step(f"{case}: info", "GET", path)
        w.step(f"{case}: config", "GET", f"{path}/config", reduce=config_shape)
        w.step(f"{case}: tasks", "GET", f"{path}/tasks")

    def unknown_tasks(self) -> None:
        for task in ["7", "-1", "first"]:
            path = f"{self.source}/tasks/{task}"
            self.worker.step(f"task {task}: status", "GET", f"{path}/status")
            self.worker.step(f"task {task}: restart", "POST", f"{path}/restart")

    def topics(self) -> None:
        w = self.worker

        def are(*topics: str) -> Callable[[Any], bool]:
            return lambda body: list(body.values()) == [{"topics": list(topics)}]

        w.step_when("topics: source", f"{self.source}/topics", are(self.topic))
        w.step_when("topics: sink", f"{self.sink}/topics", are(self.topic))
        w.step("topics: reset", "PUT", f"{self.source}/topics/reset")
        w.step_when("topics: after reset", f"{self.source}/topics", are())

    def change_config(self) -> None:
        w, path = self.worker, f"{self.source}/config"

        def settle(size: str | None) -> None:
            w.wait(path, lambda config: config.get("batch.size") == size)
            w.settle(self.source, "RUNNING", "RUNNING")

        w.step("put: same", "PUT", path, self.source_config)
        settle(None)
        w.step("put: changed", "PUT", path, {**self.source_config, "batch.size": "10"})
        settle("10")
        w.step("patch", "PATCH", path, {"batch.size": "20"})
        settle("20")
        w.step("patch: null", "PATCH", path, {"batch.size": None})
        settle(None)
        w.step("patch: nothing", "PATCH", path, {})
        settle(None)
        w.step("patch: null for a required setting", "PATCH", path, {"topic": None})
        w.step("patch: bad number", "PATCH", path, {"batch.size": "many"})

    def restarts(self) -> None:
        for route in [
            "restart",
            "restart?includeTasks=false&onlyFailed=false",
            "restart?onlyFailed=true",
            "restart?includeTasks=true&onlyFailed=true",
            "restart?includeTasks=true",
            # As Python's `requests` spells them.
            "restart?includeTasks=True&onlyFailed=False",
            "tasks/0/restart",
        ]:
            self.settle_for_good(self.source)
            self.worker.step(route, "POST", f"{self.source}/{route}")
        self.settle_for_good(self.source)

    def settle_for_good(self, path: str) -> None:
        """A restart may be answered before it shows, so RUNNING may be stale at first."""
        for _ in range(3):
            time.sleep(0.15)
            self.worker.settle(path, "RUNNING", "RUNNING")

    def pause(self) -> None:
        w, path = self.worker, self.source
        w.step("pause", "PUT", f"{path}/pause")
        self.describe("paused", path, "PAUSED", "PAUSED")
        w.step("pause: again", "PUT", f"{path}/pause")
        w.step("source offsets: reset while paused", "DELETE", f"{path}/offsets")
        w.step("resume", "PUT", f"{path}/resume")
        w.step_when("resumed: status", f"{path}/status", is_in("RUNNING", "RUNNING"))
        w.step("resume: again", "PUT", f"{path}/resume")

    def sink_partition(self) -> dict[str, Any]:
        return {"kafka_topic": self.topic, "kafka_partition": 0}

    def sink_offsets(self) -> None:
        partition = self.sink_partition()
        refused = {
            "bad partition": offsets({"topic": self.topic}, {"kafka_offset": 1}),
            "bad offset": offsets(partition, {"kafka_offset": "first"}),
        }
        self.alter_offsets("sink", self.sink, partition, {"kafka_offset": 1}, refused)

    def source_offsets(self) -> None:
        partition = {"filename": str(self.input)}
        refused = {
            "bad partition": offsets({"path": str(self.input)}, {"position": 4}),
            "bad offset": offsets(partition, {"position": "first"}),
        }
        self.alter_offsets("source", self.source, partition, {"position": 4}, refused)
        self.worker.step("resume: stopped", "PUT", f"{self.source}/resume")
        self.describe("resumed after stop", self.source, "RUNNING", "RUNNING")

    def alter_offsets(
        self, kind: str, path: str, partition: Any, offset: Any, refused: dict[str, Any]
    ) -> None:
        w, case, route = self.worker, f"{kind} offsets", f"{path}/offsets"
        altered, none = offsets(partition, offset), {"offsets": list[Any]()}
        w.step(f"{case}: alter while running", "PATCH", route, altered)
        w.step(f"{case}: reset while running", "DELETE", route)
        w.step(f"stop: {kind}", "PUT", f"{path}/stop")
        self.describe(f"stopped {kind}", path, "STOPPED")
        w.step(f"stopped {kind}: task status", "GET", f"{path}/tasks/0/status")
        w.step(f"stop: {kind} again", "PUT", f"{path}/stop")
        w.step(f"{case}: stopped", "GET", route)
        for flaw, body in {"an empty list": none, "no list": {}, **refused}.items():
            w.step(f"{case}: alter with {flaw}", "PATCH", route, body)
        w.step(f"{case}: alter", "PATCH", route, altered)
        w.step_when(f"{case}: altered", route, altered.__eq__)
        w.step(f"{case}: alter to null", "PATCH", route, offsets(partition, None))
        w.step_when(f"{case}: after null", route, none.__eq__)
        w.send("PATCH", route, altered)
        w.wait(route, altered.__eq__)
        w.step(f"{case}: reset", "DELETE", route)
        w.step_when(f"{case}: after reset", route, none.__eq__)
        w.step(f"{case}: reset again", "DELETE", route)

    def delete(self) -> None:
        w = self.worker
        for case, path in {"running": self.source, "stopped": self.sink}.items():
            w.step(f"delete: {case}", "DELETE", path)
            w.wait(f"{path}/status", lambda _: True, 404)
        w.step("deleted: info", "GET", self.source)
        w.step("delete: again", "DELETE", self.source)

    def initial_states(self) -> None:
        for state in ["RUNNING", "PAUSED", "STOPPED", "stopped"]:
            # Tasks are planned only once a connector has run.
            tasks = [state] if state == "RUNNING" else []
            name, case = f"{self.prefix}-{state}", f"initial state {state}"
            body = {"name": name, "config": self.idle_config, "initial_state": state}
            self.try_out(case, body, state.upper(), *tasks)

    def unusual_connectors(self) -> None:
        idle = self.idle_config
        bodies: dict[str, dict[str, Any]] = {
            "space and non-ASCII in name": {"name": f"{self.prefix}-a b é 日本"},
            "padded name": {"name": f" {self.prefix}-padded "},
            "class by alias": {
                "config": {**idle, "connector.class": "FileStreamSource"}
            },
            "number and boolean values": {
                "config": {**idle, "tasks.max": 3, "errors.log.enable": True}
            },
            "unknown member": {"type": "source", "tasks": []},
        }
        for index, (case, body) in enumerate(bodies.items()):
            plain = {"name": f"{self.prefix}-unusual-{index}", "config": idle}
            self.try_out(case, {**plain, **body}, "RUNNING", "RUNNING")

    def failed_task(self) -> None:
        config = {
            **self.sink_config,
            # The lines are not JSON.
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            # Java's worker ignores this, as it never restarts a task by itself.
            "max.retries": "0",
        }
        w, path = self.worker, path_of(f"{self.prefix}-failing")
        w.step("failed: create", "PUT", f"{path}/config", config, reduce=info_shape)
        self.describe("failed", path, "RUNNING", "FAILED")
        w.step("failed: task status", "GET", f"{path}/tasks/0/status")
        route = f"{path}/restart?includeTasks=true&onlyFailed=true"
        w.step("failed: restart", "POST", route)
        w.remove(path)

    def try_out(self, case: str, body: Any, state: str, *tasks: str) -> None:
        w, path = self.worker, path_of(body["name"].strip())
        w.step(f"{case}: create", "POST", "/connectors", body, reduce=info_shape)
        if w.steps[f"{case}: create"]["status"] == 201:
            self.describe(case, path, state, *tasks)
            w.remove(path)


def main(url: str, folder: str, prefix: str, *flags: str) -> None:
    worker = Worker(url, prefix, "--bodies" in flags)
    try:
        Script(worker, Path(folder).resolve(), prefix).run()
    finally:
        # The steps so far help to explain a failure.
        print(json.dumps(worker.steps, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
