"""Compares `kafletch worker` with Apache's standalone worker on a file source and sink.

Every run has a new worker for each workload. The source sends a file to a new topic,
and the sink writes that topic back to a file, which must equal the first. The topics
stay on the broker. Needs Linux.

By default Java's worker scans every jar for plug-ins, which costs it time and memory.
`--set plugin.discovery=service_load` spares it that.
"""

import argparse
import filecmp
import json
import os
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from uuid import uuid4

CONNECT = Path(__file__).resolve().parent.parent / "protocol-tests" / "connect"
# What connect-standalone.sh and kafka-run-class.sh choose, without the JMX agent, which
# would listen on every address.
JAVA_FLAGS = (
    "-Xms256M -Xmx2G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20"
    " -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent"
    " -XX:MaxInlineLevel=15"
)
CONNECTORS = "org.apache.kafka.connect.file"
CONVERTER = "org.apache.kafka.connect.storage.StringConverter"
LINE_BYTES = 100
PATIENCE_SECONDS = 600
WORKLOADS = ["source", "sink"]


@dataclass
class Measurement:
    start_ms: float
    peak_mib: float
    per_cpu_second: float
    per_second: float


# --- The broker ---


def kafka_string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def ask_broker(address: str, api_key: int, version: int, body: bytes) -> bytes:
    host, port = address.rsplit(":", 1)
    request = struct.pack(">hhi", api_key, version, 0) + kafka_string("bench") + body
    with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as reply:
            (size,) = struct.unpack(">i", reply.read(4))
            return reply.read(size)


def create_topic(brokers: list[str], topic: str) -> None:
    """Sends CreateTopics v2, for one partition with one replica."""
    body = struct.pack(">i", 1) + kafka_string(topic)
    body += struct.pack(">ihiii?", 1, 1, 0, 0, 30_000, False)
    reply = ask_broker(brokers[0], 19, 2, body)
    (error,) = struct.unpack_from(">h", reply, 12 + len(kafka_string(topic)))
    if error:
        sys.exit(f"cannot create {topic}: error {error}")


def end_offset(brokers: list[str], topic: str) -> int:
    """Sends ListOffsets v1. All brokers but the leader answer -1."""
    body = struct.pack(">ii", -1, 1) + kafka_string(topic)
    body += struct.pack(">iiq", 1, 0, -1)
    replies = [ask_broker(broker, 2, 1, body) for broker in brokers]
    return max(int.from_bytes(reply[-8:], "big", signed=True) for reply in replies)


# --- A worker ---


@dataclass
class Worker:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def request(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        connection = HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)
        try:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def is_healthy(self) -> bool:
        try:
            return self.request("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def wait(self, what: str, done: Callable[[], bool]) -> None:
        """Looks less often as time passes, and is late by at most 1 ms or 1%."""
        began = time.monotonic()
        while not done():
            waited = time.monotonic() - began
            if self.process.poll() is not None or waited > PATIENCE_SECONDS:
                sys.exit(f"gave up waiting for {what}\n{self.log.read_text()[-4000:]}")
            time.sleep(max(0.001, waited / 100))

    def cpu_seconds(self) -> float:
        stat = Path(f"/proc/{self.process.pid}/stat").read_text()
        user, system = stat.rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


# --- Runs ---


@dataclass
class Bench:
    folder: Path
    brokers: list[str]
    records: int
    overrides: list[str]

    def __post_init__(self) -> None:
        self.input = self.folder / "in.txt"
        with self.input.open("w") as file:
            for number in range(self.records):
                file.write(f"{number} ".ljust(LINE_BYTES - 1, "x") + "\n")

    def run(self, command: list[str]) -> dict[str, Measurement]:
        topic, output = f"bench-worker-{uuid4().hex}", self.folder / "out.txt"
        create_topic(self.brokers, topic)
        output.write_text("")
        source = {
            "connector.class": f"{CONNECTORS}.FileStreamSourceConnector",
            "file": str(self.input),
            "topic": topic,
        }
        sink = {
            "connector.class": f"{CONNECTORS}.FileStreamSinkConnector",
            "file": str(output),
            "topics": topic,
        }

        # Neither asks the worker, so that watching costs it nothing.
        def is_sent() -> bool:
            return end_offset(self.brokers, topic) >= self.records

        def is_written() -> bool:
            return output.stat().st_size >= self.records * LINE_BYTES

        found = {
            "source": self.measure(command, source, is_sent),
            "sink": self.measure(command, sink, is_written),
        }
        if not filecmp.cmp(self.input, output, shallow=False):
            sys.exit(f"the output of {command[0]} differs from its input")
        return found

    def measure(
        self, command: list[str], config: dict[str, str], done: Callable[[], bool]
    ) -> Measurement:
        name = f"bench-worker-{uuid4().hex}"
        with self.start(command, name) as (worker, launched):
            worker.wait("the start", worker.is_healthy)
            ready, cpu_before = time.monotonic(), worker.cpu_seconds()
            status, body = worker.request("PUT", f"/connectors/{name}/config", config)
            if status != 201:
                sys.exit(f"cannot create the connector: {status} {body.decode()}")
            worker.wait("the records", done)
            elapsed, cpu = time.monotonic() - ready, worker.cpu_seconds() - cpu_before
            if not cpu:
                sys.exit("too few records to measure the CPU time")
            return Measurement(
                start_ms=(ready - launched) * 1000,
                peak_mib=worker.peak_mib(),
                per_cpu_second=self.records / cpu,
                per_second=self.records / elapsed,
            )

    @contextmanager
    def start(self, command: list[str], name: str) -> Iterator[tuple[Worker, float]]:
        port, log = free_port(), self.folder / "worker.log"
        settings = [
            f"bootstrap.servers={','.join(self.brokers)}",
            f"listeners=http://127.0.0.1:{port}",
            f"offset.storage.file.filename={self.folder / name}.offsets",
            "offset.flush.interval.ms=10000",
            f"key.converter={CONVERTER}",
            f"value.converter={CONVERTER}",
            f"allowed.paths={self.folder}",
            *self.overrides,
        ]
        file = self.folder / "worker.properties"
        file.write_text("\n".join(settings) + "\n")
        with log.open("wb") as out:
            launched = time.monotonic()
            process = subprocess.Popen(
                [*command, file],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                env={**os.environ, "CONNECT_JAVA_OPTS": JAVA_FLAGS},
            )
        try:
            yield Worker(process, port, log), launched
        finally:
            process.kill()
            process.wait()


def print_table(runs: dict[str, list[dict[str, Measurement]]]) -> None:
    compared = len(runs) == 2
    columns = ["Workload", "Median", *runs, *(["kafletch / java"] if compared else [])]
    print(f"| {' | '.join(columns)} |")
    print("|---|---|" + "---:|" * (len(columns) - 2))
    for workload in WORKLOADS:
        for field, label, digits in [
            ("start_ms", "Start-up, ms", 0),
            ("peak_mib", "Peak RSS, MiB", 1),
            ("per_cpu_second", "Records per CPU second", 0),
            ("per_second", "Records per second", 0),
        ]:
            medians = {
                side: statistics.median(getattr(run[workload], field) for run in found)
                for side, found in runs.items()
            }
            cells = [workload, label, *(f"{m:,.{digits}f}" for m in medians.values())]
            if compared:
                cells.append(f"{medians['kafletch'] / medians['java']:.3g}")
            print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kafletch", help="the binary")
    parser.add_argument("brokers", help="every broker's HOST:PORT, joined by commas")
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["java", "kafletch"])
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one more setting for both workers",
    )
    options = parser.parse_args()

    commands = {
        "java": [str(CONNECT), "standalone"],
        "kafletch": [options.kafletch, "worker"],
    }
    sides = [options.only] if options.only else list(commands)
    if "java" in sides:
        # Fetching the jars must not count as starting.
        subprocess.run([CONNECT, "classpath"], stdout=subprocess.DEVNULL, check=True)
    runs: dict[str, list[dict[str, Measurement]]] = {side: [] for side in sides}
    with tempfile.TemporaryDirectory() as folder:
        brokers = options.brokers.split(",")
        bench = Bench(Path(folder).resolve(), brokers, options.records, options.set)
        for _ in range(options.runs):
            for side in sides:
                runs[side].append(bench.run(commands[side]))
                print(side, runs[side][-1], file=sys.stderr)
    print_table(runs)


if __name__ == "__main__":
    main()
