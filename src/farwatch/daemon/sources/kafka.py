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
from farwatch.errors import ConfigError, FarwatchError, listed

BATCH = 20_000
_ANSWER_SECONDS = 5
_SURVEY_SECONDS = 5
_OURS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
}
# The library wants a group, but nothing is committed to it.
_HARMLESS = {KafkaError.GROUP_AUTHORIZATION_FAILED}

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
        self._assigned: list[int] = []
        with closing(Consumer(self._options | {"error_cb": self._note_error})) as consumer:
            try:
                while True:
                    partitions = self._partitions(consumer)
                    if partitions != self._assigned:
                        yield from self._assign(consumer, partitions, batcher)
                    deadline = time.monotonic() + _SURVEY_SECONDS
                    while time.monotonic() < deadline and self._assigned:
                        yield from self._read(consumer, batcher)
                        self.backlog = sum(self._waiting(consumer, p, batcher) for p in partitions)
                        yield None
            except KafkaException as error:
                consumer.poll(0)
                raise FarwatchError(f"{error.args[0].str()}. {self._last_error}".strip()) from None

    def _note_error(self, error: KafkaError) -> None:
        if error.code() not in (KafkaError._ALL_BROKERS_DOWN, *_HARMLESS):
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
        self._last_error, self._size = "", len(topic.partitions)
        wanted = sorted(set(self._settings.partitions) or topic.partitions)
        down = [partition for partition in wanted if topic.partitions[partition].leader < 0]
        self.trouble = (
            f"partitions {listed(down)} of {self._topic} have no leader" if down else None
        )
        if down == wanted:
            raise FarwatchError(str(self.trouble))
        return [partition for partition in wanted if partition not in down]

    def _assign(
        self, consumer: Consumer, partitions: list[int], batcher: Batcher
    ) -> Iterator[Message]:
        # A partition that is added to the topic later holds only what has not been seen.
        size_key = f"{self._topic}/size"
        is_first = not any(key.startswith(f"{self._topic}/") for key in batcher.position)
        known = batcher.position.get(size_key, self._size if is_first else 0)
        batcher.position, starts = batcher.position | {size_key: known}, []
        for partition in partitions:
            own = TopicPartition(self._topic, partition)
            low, high = consumer.get_watermark_offsets(own, _ANSWER_SECONDS)
            stored = batcher.position.get(key := self._key(partition))
            if stored is not None and low <= stored <= high:
                # The last message is read again, to see that this is still the same topic.
                last, _ = batcher.position.get(f"{key}/last") or (stored, None)
                starts.append(TopicPartition(self._topic, partition, max(last, low)))
                continue
            is_latest = stored is None and partition < known and self._settings.start == "latest"
            start = high if is_latest else low
            starts.append(TopicPartition(self._topic, partition, start))
            batcher.position = batcher.position | {key: start, f"{key}/last": None}
            if stored is None:
                yield Message(batcher.position)
            elif stored < low:
                what = f"{low - stored:,} messages of {key} expired before they were read"
                yield Gap(batcher.position, f"{what}: offsets {stored} to {low - 1}")
            else:
                what = f"{key} now ends at offset {high}, before the stored {stored}"
                yield Gap(batcher.position, f"{what}, and is read again from its start")
        consumer.assign(starts)
        self._assigned = partitions

    def _read(self, consumer: Consumer, batcher: Batcher) -> Iterator[Message]:
        found: list[Record] = []
        ends: dict[str, int] = {}
        size, unit = 0, self._input.unit
        while len(found) < BATCH and size < records.MAX_BYTES:
            arrived = consumer.consume(500, 0 if found else 0.05)
            for message in arrived:
                key, offset = self._key(message.partition() or 0), message.offset() or 0
                if error := message.error():
                    if error.code() == KafkaError._PARTITION_EOF:
                        ends[key] = offset  # past the markers of transactions, which never come
                    elif error.code() not in _HARMLESS:
                        raise KafkaException(error)  # expired offsets come to light in `_assign`
                    continue
                last = [offset, message.timestamp()[1]]
                if offset < batcher.position[key]:
                    stored = batcher.position[f"{key}/last"]
                    if stored[0] == offset and stored != last:
                        yield self._start_again(batcher)
                        return
                    continue
                name, payload = message.key(), message.value() or b"[]"
                cells = {unit[0]: name.decode(errors="replace")} if name and len(unit) == 1 else {}
                found.append(records.of_json(payload, (key, last), cells))
                size += len(payload)
            if len(arrived) < 500:
                break
        yield from batcher.messages(found)
        if moved := {key: end for key, end in ends.items() if end > batcher.position[key]}:
            batcher.position = batcher.position | moved
            yield Message(batcher.position)

    def _start_again(self, batcher: Batcher) -> Gap:
        batcher.position, self._assigned = {f"{self._topic}/size": 0}, []
        what = f"topic {self._topic} was made again, and the end of the old one may be unread"
        return Gap(batcher.position, what)

    def _waiting(self, consumer: Consumer, partition: int, batcher: Batcher) -> int:
        _, high = consumer.get_watermark_offsets(
            TopicPartition(self._topic, partition), cached=True
        )
        return int(max(high - batcher.position.get(self._key(partition), high), 0))


def _advance(position: Any, stored: Sequence[Record]) -> Any:
    last = dict(record.mark for record in stored)
    offsets = {key: offset + 1 for key, (offset, _) in last.items()}
    return position | offsets | {f"{key}/last": mark for key, mark in last.items()}
