"""MQTT, at QoS 1 in a session that outlives the connection.

The broker keeps a message until it is acknowledged, which is after its commit. One that comes again
is a repeat if it has a time of its own. The others are known again by their packet id and content.
"""

import secrets
import ssl
from collections.abc import Generator, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho

from farwatch.config import Config
from farwatch.config.sources import MqttSettings
from farwatch.daemon.sources import records
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.mqtt_session import IN_FLIGHT, Connection
from farwatch.daemon.sources.records import Batcher, Record
from farwatch.errors import ConfigError


class Mqtt(Source):
    def __init__(self, settings: MqttSettings, config: Config) -> None:
        self.name, self._settings, self._input = settings.title, settings, config.input
        try:
            url = urlsplit(settings.url.reveal())
            self._address = (
                url.hostname or "",
                url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme],
            )
            if url.scheme not in ("mqtt", "mqtts") or not url.hostname:
                raise ValueError
        except ValueError, KeyError:
            raise ConfigError("an mqtt source's url is mqtt://HOST:PORT, or mqtts://") from None
        if url.scheme == "mqtt" and (settings.ca or settings.certificate):
            raise ConfigError("`ca` and `certificate` need an mqtts:// url")
        self._tls = _tls(settings, config) if url.scheme == "mqtts" else None
        self._login = [
            secret.reveal() if secret else in_url and unquote(in_url)
            for secret, in_url in (
                (settings.username, url.username),
                (settings.password, url.password),
            )
        ]
        roles = {"unit": "".join(self._input.unit[:1]), "tag": self._input.tag}
        self._columns = {
            at: roles.get(level[1:-1]) or level[1:-1]
            for at, level in enumerate(settings.levels)
            if level.startswith("{")
        }
        """That the topic's levels fill in."""
        self._filter = "/".join(
            "+" if at in self._columns else level for at, level in enumerate(settings.levels)
        )
        self._has_values, self._last_arrival = "{tag}" in settings.levels, datetime.now(UTC)

    def messages(self, position: Any) -> Generator[Message | None]:
        state = position or {"id": f"farwatch{secrets.token_hex(7)}", "recent": []}
        if position is None:
            yield Message(state)
        client_id = self._settings.client_id or state["id"]
        is_first = state.get("session") != [client_id, self._filter]
        with Connection(self._settings.version, client_id, self._tls, self._login) as link:
            had_session = link.open(*self._address)
            state = state | {"session": [client_id, self._filter]}
            if not is_first and not had_session:
                yield Gap(
                    state, "the broker had lost the session, and with it what was sent meanwhile"
                )
            link.subscribe(self._filter)
            yield Message(state)
            batcher = Batcher(self.name, self._input, state, _remember)
            while True:
                arrived = link.receive()
                if arrived:
                    known = set(batcher.position["recent"])
                    found = (self._record(message, is_first, known) for message in arrived)
                    yield from batcher.messages([record for record in found if record])
                    link.acknowledge(arrived)
                yield None

    def _record(self, message: paho.MQTTMessage, is_first: bool, known: set[str]) -> Record | None:
        # A broker sends its retained messages at every subscription. An empty one only clears them.
        is_old = message.retain and not message.dup and not is_first
        if is_old or not message.payload or not paho.topic_matches_sub(self._filter, message.topic):
            return None
        if not message.qos:
            self.warning = "messages come at QoS 0, so any sent while farwatch is down are lost"
        levels = message.topic.split("/")
        cells: dict[str, Any] = {column: levels[at] for at, column in self._columns.items()}
        is_bare = self._has_values and message.payload.lstrip()[:1] not in (b"{", b"[")
        mark = None
        if is_bare or not self._input.time:
            identity = f"{message.mid} {message.topic} ".encode() + message.payload
            mark = blake2b(identity, digest_size=6).hexdigest()
            if message.dup and mark in known:
                return None
        if not is_bare:
            return records.of_json(bytes(message.payload), mark, cells)
        # Equal times would make equal values look like repeats.
        self._last_arrival = max(datetime.now(UTC), self._last_arrival + timedelta(microseconds=1))
        cells[self._input.time[0]] = self._last_arrival
        cells[str(self._input.value)] = (
            message.payload[:1000].decode(errors="replace").strip(' "\r\n')
        )
        return Record([cells], mark, bytes(message.payload))


def _remember(position: Any, stored: Sequence[Record]) -> Any:
    recent = position["recent"] + [record.mark for record in stored if record.mark]
    return position | {"recent": recent[-2 * IN_FLIGHT :]}


def _tls(settings: MqttSettings, config: Config) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca and config.path(settings.ca))
        if settings.certificate and settings.key:
            context.load_cert_chain(
                config.path(settings.certificate), config.path(settings.key), ""
            )
    except OSError as error:
        raise ConfigError(
            f"source {settings.title}: cannot use its certificates: {error}"
        ) from None
    return context
