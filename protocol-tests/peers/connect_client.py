"""Manages a connector's whole life with kafka-connect-py. Fails on a wrong answer.

usage: connect_client.py URL DIR PREFIX

The worker must use StringConverter and be able to reach DIR. Names start with PREFIX.
"""

# mypy: disable-error-code="import-untyped"

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kafka_connect import KafkaConnect
from requests import HTTPError

PATIENCE_SECONDS = 90
SOURCE = "org.apache.kafka.connect.file.FileStreamSourceConnector"


def expect(what: str, found: Any, expected: Any) -> None:
    if found != expected:
        sys.exit(f"{what}: found {found!r}\nexpected {expected!r}")


def status_code(error: HTTPError) -> int | None:
    """One of the client's calls keeps only the body of a failure."""
    if error.response is not None:
        return int(error.response.status_code)
    return 409 if "409" in str(error) else None


def past_rebalances(call: Callable[..., Any], *arguments: Any) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return call(*arguments)
        except HTTPError as error:
            if status_code(error) != 409 or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def eventually(what: str, look: Callable[[], Any], expected: Any) -> None:
    """A failed request counts as its status code."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            found = look()
        except HTTPError as error:
            found = status_code(error)
        if found == expected or time.monotonic() > deadline:
            return expect(what, found, expected)
        time.sleep(0.1)


class Life:
    def __init__(self, url: str, folder: Path, prefix: str) -> None:
        self.client = KafkaConnect(url)
        self.name = f"{prefix}-client"
        self.topic = f"{prefix}-client-lines"
        self.file = folder / f"{prefix}-client.txt"
        self.config = {
            "name": self.name,
            "connector.class": SOURCE,
            "file": str(self.file),
            "topic": self.topic,
            # The broker does not create topics by itself.
            "topic.creation.default.partitions": "1",
            "topic.creation.default.replication.factor": "1",
        }

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return past_rebalances(method, self.name, *arguments)

    def states(self) -> list[str]:
        status = self.client.get_connector_status(self.name)
        return [part["state"] for part in [status["connector"], *status["tasks"]]]

    def await_running(self, what: str) -> None:
        eventually(what, self.states, ["RUNNING", "RUNNING"])

    def look_around(self) -> None:
        info = self.client.get_cluster_info()
        expect("cluster", sorted(info), ["commit", "kafka_cluster_id", "version"])
        plugins = {p["class"]: p["type"] for p in self.client.list_connector_plugins()}
        expect("plug-in", plugins.get(SOURCE), "source")

    def validate(self) -> None:
        result = self.client.validate_connector_config(SOURCE, self.config)
        expect("errors of a good config", result["error_count"], 0)
        config = {key: value for key, value in self.config.items() if key != "topic"}
        result = self.client.validate_connector_config(SOURCE, config)
        expect("errors without a topic", result["error_count"], 1)
        values = [setting["value"] for setting in result["configs"]]
        expect(
            "setting at fault", [v["name"] for v in values if v["errors"]], ["topic"]
        )

    def create(self) -> None:
        self.file.write_text("one\ntwo\n")
        request = {"name": self.name, "config": self.config}
        info = past_rebalances(self.client.create_connector, request)
        expect("new name", info["name"], self.name)
        expect("new config", info["config"], self.config)
        self.await_running("after creation")

    def read(self) -> None:
        client, name = self.client, self.name
        task = {"connector": name, "task": 0}
        info = {"name": name, "config": self.config, "tasks": [task], "type": "source"}
        expect("info", self.call(client.get_connector), info)
        expect("config", self.call(client.get_connector_config), self.config)
        tasks = self.call(client.list_connector_tasks)
        expect("tasks", [found["id"] for found in tasks], [task])
        status = self.call(client.get_connector_task_status, 0)
        expect("task status", (status["id"], status["state"]), (0, "RUNNING"))
        expect("listed", name in client.list_connectors(), True)
        expect(
            "listed as running", name in client.list_connectors(state="running"), True
        )
        expect("listed info", client.list_connectors("info")[name], {"info": info})
        listed = client.list_connectors("status")[name]
        expect("listed status", listed, {"status": client.get_connector_status(name)})

    def topics(self) -> None:
        def topics() -> Any:
            return self.client.list_connector_topics(self.name)[self.name]["topics"]

        eventually("topics", topics, [self.topic])
        self.call(self.client.reset_connector_topics)
        eventually("topics after a reset", topics, [])

    def update(self) -> None:
        config = {**self.config, "batch.size": "10"}
        info = self.call(self.client.update_connector, config)
        expect("updated info", info["config"], config)
        eventually(
            "update", lambda: self.client.get_connector_config(self.name), config
        )
        self.await_running("after an update")

    def pause_and_stop(self) -> None:
        self.call(self.client.pause_connector)
        eventually("after a pause", self.states, ["PAUSED", "PAUSED"])
        self.call(self.client.resume_connector)
        self.await_running("resumed after a pause")
        self.call(self.client.stop_connector)
        eventually("after a stop", self.states, ["STOPPED"])
        self.call(self.client.resume_connector)
        self.await_running("resumed after a stop")

    def restart(self) -> None:
        expect("restart", self.call(self.client.restart_connector), None)
        self.await_running("after a restart")
        self.call(self.client.restart_connector_task, 0)
        self.await_running("after a task's restart")
        status = self.call(self.client.restart_connector, True)
        states = [part["state"] for part in [status["connector"], *status["tasks"]]]
        expect("restart with tasks", states, ["RESTARTING", "RESTARTING"])
        self.await_running("after a restart with tasks")

    def delete(self) -> None:
        self.call(self.client.delete_connector)
        eventually("deleted info", lambda: self.client.get_connector(self.name), 404)
        eventually("deleted status", self.states, 404)
        expect("listed", self.name in self.client.list_connectors(), False)


def main(url: str, folder: str, prefix: str) -> None:
    life = Life(url.rstrip("/"), Path(folder).resolve(), prefix)
    life.look_around()
    life.validate()
    life.create()
    life.read()
    life.topics()
    life.update()
    life.pause_and_stop()
    life.restart()
    life.delete()


if __name__ == "__main__":
    main(*sys.argv[1:])
