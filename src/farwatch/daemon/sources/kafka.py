"""Kafka, with offsets kept beside the rows. There is no consumer group to move a partition away."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from farwatch.config import Config
from farwatch.config.sources import KafkaSettings
from farwatch.daemon.sources import records
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.records import Batcher, Record
from farwatch.errors import ConfigError, FarwatchError

BATCH = 20_000
_ANSWER_SECONDS = 5
_SURVEY_SECONDS = 5
_OURS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
}

# Its lines would break up the daemon's own log. What matters in them comes as errors too.
_quiet = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Kafka(Source):
    def __init__(self, settings: KafkaSettings, config: Config) -> None:
        self.name, self._settings, self._input = settings.title, settings, config.input
        self._topic, self._last_error = settings.topic, ""
        if clashes := sorted(settings.options.keys() & _OURS.keys()):
            raise ConfigError(
                f"source {self.name}: farwatch keeps the offsets. Remove {clashes[0]}."
            )
        self._options: dict[str, Any] = {
            "group.id": "farwatch",
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 20,
        }
        self._options |= {key: value.reveal() for key, value in settings.options.items()} | _OURS
        try:
            Consumer(self._options | {"logger": _quiet}).close()
        except KafkaException as error:
            raise ConfigError(f"source {self.name}: {error.args[0].str()}") from None
        self._options |= {"bootstrap.servers": settings.brokers.reveal(), "logger": _quiet}

    def messages(self, position: Any) -> Generator[Message | None]:
        batcher = Batcher(self.name, self._input, position or {}, _advance)
        with closing(Consumer(self._options | {"error_cb": self._note_error})) as consumer:
            try:
                assigned: list[int] = []
                while True:
                    if (partitions := self._partitions(consumer)) != assigned:
                        yield from self._assign(consumer, assigned := partitions, batcher)
                    deadline = time.monotonic() + _SURVEY_SECONDS
                    while time.monotonic() < deadline:
                        yield from self._read(consumer, batcher)
                        self.backlog = sum(self._waiting(consumer, p, batcher) for p in assigned)
                        yield None
            except KafkaException as error:
                consumer.poll(0)
                raise FarwatchError(f"{error.args[0].str()}. {self._last_error}".strip()) from None

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str().partition(" (after ")[0]

    def _key(self, partition: int) -> str:
        return f"{self._topic}/{partition}"

    def _partitions(self, consumer: Consumer) -> list[int]:
        """Asking again shows new partitions, and a cluster that has gone."""
        topic = consumer.list_topics(self._topic, _ANSWER_SECONDS).topics[self._topic]
        if topic.error is not None:
            raise KafkaException(topic.error)
        if missing := sorted(set(self._settings.partitions) - topic.partitions.keys()):
            raise FarwatchError(f"topic {self._topic} has no partition {missing[0]}")
        self._last_error = ""
        return sorted(set(self._settings.partitions) or topic.partitions)

    def _assign(
        self, consumer: Consumer, partitions: list[int], batcher: Batcher
    ) -> Iterator[Message]:
        is_first = not batcher.position
        for partition in partitions:
            own = TopicPartition(self._topic, partition)
            low, high = consumer.get_watermark_offsets(own, _ANSWER_SECONDS)
            stored = batcher.position.get(key := self._key(partition))
            if stored is not None and low <= stored <= high:
                continue
            is_latest = is_first and self._settings.start == "latest"
            batcher.position = batcher.position | {key: high if is_latest else low}
            if stored is None:
                yield Message(batcher.position)
            elif stored < low:
                what = f"{low - stored:,} messages of {key} expired before they were read"
                yield Gap(batcher.position, f"{what}: offsets {stored} to {low - 1}")
            else:
                what = f"{key} now ends at offset {high}, before the stored {stored}"
                yield Gap(batcher.position, f"{what}, and is read again from its start")
        consumer.assign(
            [TopicPartition(self._topic, p, batcher.position[self._key(p)]) for p in partitions]
        )

    def _read(self, consumer: Consumer, batcher: Batcher) -> Iterator[Message]:
        found: list[Record] = []
        size, unit = 0, self._input.unit
        while len(found) < BATCH and size < records.MAX_BYTES:
            arrived = consumer.consume(500, 0 if found else 0.05)
            for message in arrived:
                if error := message.error():
                    raise KafkaException(error)  # expired offsets come to light in `_assign`
                key, payload = message.key(), message.value() or b"[]"
                cells = {unit[0]: key.decode(errors="replace")} if key and len(unit) == 1 else {}
                mark = self._key(message.partition() or 0), message.offset()
                found.append(records.of_json(payload, mark, cells))
                size += len(payload)
            if len(arrived) < 500:
                break
        yield from batcher.messages(found)

    def _waiting(self, consumer: Consumer, partition: int, batcher: Batcher) -> int:
        _, high = consumer.get_watermark_offsets(
            TopicPartition(self._topic, partition), cached=True
        )
        return int(max(high - batcher.position[self._key(partition)], 0))


def _advance(position: Any, stored: Sequence[Record]) -> Any:
    return position | {record.mark[0]: record.mark[1] + 1 for record in stored}
