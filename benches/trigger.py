"""The trigger's rate, one record a call, with a service that takes 20 ms.

usage: trigger.py KAFLETCH_BINARY BROKERS
"""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RECORDS_PER_PARTITION = 250
RUNS = 5
answers: list[tuple[float, int, int]] = []


class Service(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (entry,) = body["data"]
        time.sleep(0.02)
        answers.append((time.monotonic(), entry["partition"], entry["offset"]))
        self.send_response_only(204)
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def fill(binary: str, brokers: str, partitions: int) -> str:
    topic = f"bench-trigger-{uuid.uuid4().hex}"
    create = ["topics", "create", "-t", topic, "--partitions", str(partitions)]
    subprocess.run([binary, *create, "-b", brokers], check=True, capture_output=True)
    rows = (
        json.dumps({"partition": partition, "value": "x" * 100})
        for partition in range(partitions)
        for _ in range(RECORDS_PER_PARTITION)
    )
    produce = [binary, "produce", "-b", brokers, "-t", topic, "--format", "jsonl"]
    subprocess.run(produce, check=True, input="\n".join(rows), text=True)
    return topic


def rate(binary: str, brokers: str, topic: str, partitions: int, url: str) -> float:
    """Records a second, from the first answer to the last."""
    stream = {
        "input": {
            "brokers": brokers,
            "topics": topic,
            "consumer_group": uuid.uuid4().hex,
        },
        "output": {"type": "http", "url": url, "send_batch": False},
    }
    answers.clear()
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(stream), file=file, flush=True)
        subprocess.run([binary, "run", file.name, "--until", "end"], check=True)
    for partition in range(partitions):
        offsets = [offset for _, own, offset in answers if own == partition]
        assert offsets == list(range(RECORDS_PER_PARTITION))
    return (len(answers) - 1) / (answers[-1][0] - answers[0][0])


def main(binary: str, brokers: str) -> None:
    server = Server(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    topics = {count: fill(binary, brokers, count) for count in (1, 12)}
    runs = [
        [rate(binary, brokers, topic, count, url) for count, topic in topics.items()]
        for _ in range(RUNS)
    ]
    one, twelve = (statistics.median(rates) for rates in zip(*runs, strict=True))
    print(f"1 partition: {one:.0f}/s; 12: {twelve:.0f}/s; ratio {twelve / one:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
