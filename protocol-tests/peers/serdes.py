"""Writes and reads records with Confluent's own serializers.

usage: serdes.py write|read CASE BROKERS TOPIC REGISTRY [--header]

`write` sends the values of a case, each with a string key in Avro. `read` fails unless
the topic holds just those.
"""

# mypy: disable-error-code="import-untyped, no-untyped-call"

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import UUID

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import text_format
from grpc_tools import protoc

SCHEMAS = Path(__file__).parent.parent / "schemas"
PATIENCE_SECONDS = 60
TEXT = 'café "🦀"\n'
# The newest client would first ask for a route that older registries lack.
BY_TOPIC: dict[str, Any] = {"subject.name.strategy": topic_subject_name_strategy}

Serde = Callable[[Any, SerializationContext], Any]


@dataclass
class Sample:
    value: Any
    serialize: Serde
    deserialize: Serde
    # Where that is another than the value.
    as_read: Any = None


Case = Callable[[SchemaRegistryClient, dict[str, Any]], list[Sample]]


def avro(
    client: SchemaRegistryClient, conf: dict[str, Any], schema: Schema, value: Any
) -> Sample:
    serializer = AvroSerializer(client, schema, conf=conf)
    return Sample(value, serializer, AvroDeserializer(client, conf=BY_TOPIC))


def every_avro_type(client: SchemaRegistryClient, conf: dict[str, Any]) -> list[Sample]:
    noon = datetime(2026, 1, 31, 12, tzinfo=UTC)
    value = {
        "nothing": None,
        "flag": True,
        "small": -(2**31),
        "large": 2**63 - 1,
        "single": 0.10000000149011612,
        "double": -1e300,
        "text": TEXT,
        "bytes": b"\xff\0",
        "fixed": b"ab",
        "suit": "CLUBS",
        "price": Decimal("-1.28"),
        "wide": Decimal("12345678901.125"),
        "id": UUID("123e4567-e89b-12d3-a456-426614174000"),
        "day": date(1969, 12, 31),
        "clock_ms": time(23, 59, 59, 999000),
        "clock_us": time(0, 0, 0, 1),
        "at_ms": noon.replace(microsecond=123000),
        "at_us": datetime(1960, 1, 1, microsecond=1, tzinfo=UTC),
        "local_ms": noon.replace(tzinfo=None),
        "absent": None,
        "present": 7,
        "points": [{"x": 1, "tags": ["a", ""]}, {"x": 2, "tags": []}],
        "counts": {"a": 1, "b": None},
        "choices": [None, "s", 5, {"x": 3, "tags": ["u"]}],
        "tree": {
            "leaf": 1,
            "branches": [{"leaf": 2, "branches": [{"leaf": 3, "branches": []}]}],
        },
        # fastavro takes these three only as the types beneath.
        "at_ns": int(noon.timestamp()) * 10**9 + 123456789,
        "packed_id": bytes.fromhex("00112233445566778899aabbccddeeff"),
        "span": bytes.fromhex("0100000002000000ffffffff"),
    }
    schema = Schema((SCHEMAS / "everything.avsc").read_text(), "AVRO")
    sample = avro(client, conf, schema, value)
    sample.as_read = {**value, "span": timedelta(days=32, milliseconds=2**32 - 1)}
    return [sample]


def avro_versions(client: SchemaRegistryClient, conf: dict[str, Any]) -> list[Sample]:
    """Two versions in turns. Each refers to a type that refers to another."""

    def record(name: str, fields: dict[str, Any], uses: str | None = None) -> Schema:
        listed = [{"name": field, "type": of} for field, of in fields.items()]
        text = json.dumps({"type": "record", "name": name, "fields": listed})
        references = [SchemaReference(uses, f"{uses}/é", 1)] if uses else []
        return Schema(text, "AVRO", references)

    client.register_schema("a.City/é", record("a.City", {"zip": "int"}))
    client.register_schema("a.Home/é", record("a.Home", {"city": "a.City"}, "a.City"))
    old = record("a.User", {"id": "int", "home": "a.Home", "fax": "string"}, "a.Home")
    new = record("a.User", {"id": "long", "home": "a.Home", "mail": "string"}, "a.Home")
    home = {"city": {"zip": 10115}}
    return 2 * [
        avro(client, conf, old, {"id": 1, "home": home, "fax": "f"}),
        avro(client, conf, new, {"id": 2**40, "home": home, "mail": "m"}),
    ]


def protobuf(client: SchemaRegistryClient, conf: dict[str, Any], texts: Any) -> Any:
    """Compiles the schemas with protoc, and makes a sample of each type and text."""
    with tempfile.TemporaryDirectory() as out:
        includes = [f"-I{SCHEMAS}", f"-I{files('grpc_tools') / '_proto'}"]
        names = ["everything.proto", "order.proto"]
        if protoc.main(["protoc", *includes, f"--python_out={out}", *names]):
            sys.exit("protoc has failed")
        sys.path.append(out)
        modules = [importlib.import_module(n.replace(".proto", "_pb2")) for n in names]
    return [
        Sample(
            text_format.Parse(text, kind()),
            ProtobufSerializer(kind, client, conf),
            # With a client it would ask for a descriptor, which this registry lacks.
            ProtobufDeserializer(kind, BY_TOPIC),
        )
        for kind, text in texts(*modules)
    ]


def every_protobuf_type(client: SchemaRegistryClient, conf: dict[str, Any]) -> Any:
    text = (SCHEMAS / "everything.txtpb").read_text()
    return protobuf(client, conf, lambda types, _: [(types.Everything, text)])


def protobuf_messages(client: SchemaRegistryClient, conf: dict[str, Any]) -> Any:
    """A second message, a nested one, and the first of a file with an import."""

    def texts(types: Any, orders: Any) -> list[tuple[Any, str]]:
        return [
            (types.Second, "name: 'n'"),
            (types.Second.Point, "x: 7"),
            (orders.Order, "place { x: 8 }"),
        ]

    return protobuf(client, conf, texts)


def json_order(client: SchemaRegistryClient, conf: dict[str, Any]) -> list[Sample]:
    schema = Schema((SCHEMAS / "order.schema.json").read_text(), "JSON")
    value = {"id": 2**63 - 1, "items": [{"name": TEXT, "price": 0.5}], "extra": [1]}
    deserializer = JSONDeserializer(None, None, client, BY_TOPIC)
    return [Sample(value, JSONSerializer(schema, client, conf=conf), deserializer)]


CASES: dict[str, Case] = {
    "avro": every_avro_type,
    "avro-versions": avro_versions,
    "protobuf": every_protobuf_type,
    "protobuf-messages": protobuf_messages,
    "json": json_order,
}


def write(config: dict[str, Any], topic: str, key: Sample, all_: list[Sample]) -> None:
    producer = Producer({**config, "linger.ms": 1000})
    for sample in all_:
        headers: list[Any] = []
        of_key = SerializationContext(topic, MessageField.KEY, headers)
        of_value = SerializationContext(topic, MessageField.VALUE, headers)
        value = sample.serialize(sample.value, of_value)
        producer.produce(
            topic, value, key.serialize(key.value, of_key), headers=headers
        )
    if producer.flush(PATIENCE_SECONDS):
        sys.exit("not all was written")


def read(config: dict[str, Any], topic: str, key: Sample, all_: list[Sample]) -> None:
    consumer = Consumer({**config, "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    messages = consumer.consume(len(all_), PATIENCE_SECONDS)
    for sample, message in zip(all_, messages, strict=True):
        for part, data, field in [
            (key, message.key(), MessageField.KEY),
            (sample, message.value(), MessageField.VALUE),
        ]:
            context = SerializationContext(topic, field, message.headers())
            if (found := part.deserialize(data, context)) != (
                part.as_read or part.value
            ):
                sys.exit(f"found {found!r}\nexpected {part.value!r}")
    consumer.close()


def main(verb: str, case: str, brokers: str, topic: str, url: str, *flags: str) -> None:
    client = SchemaRegistryClient({"url": url})
    conf = dict(BY_TOPIC)
    if "--header" in flags:
        conf["schema.id.serializer"] = header_schema_id_serializer
    key = avro(client, conf, Schema('{"type": "string"}', "AVRO"), "key")
    config = {"bootstrap.servers": brokers, "log_level": 2}
    {"write": write, "read": read}[verb](config, topic, key, CASES[case](client, conf))


if __name__ == "__main__":
    main(*sys.argv[1:])
