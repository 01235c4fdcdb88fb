"""MQTT, at QoS 1 in a session that outlives the connection.

The broker keeps a message until it is acknowledged, which is after its commit. One that comes again
is a repeat if it has a time of its own. The others are known again by their packet id and content.
"""

import secrets
import ssl
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho

from farwatch.config import Config
from farwatch.config.sources import MqttSettings
from farwatch.daemon.sources import records
from farwatch.daemon.sources.base import Gap, Message, Source
from farwatch.daemon.sources.mqtt_session import IN_FLIGHT, Connection, CutOffError
from farwatch.daemon.sources.records import Batcher, Record
from farwatch.daemon.tls import context_for
from farwatch.errors import ConfigError, FarwatchError

_CALM_SECONDS = 30
_LOST_SESSION = "the broker had lost the session, and with it what was sent meanwhile"
_TAKEN_OVER = (
    "another client seems to take over its session, and gets some of its messages. Does a copy "
    "of daemon.state run elsewhere? Stop it, or give it its own `client_id`."
)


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
        shared, levels = _split_share(settings.levels)
        self._columns = {
            at: roles.get(level[1:-1]) or level[1:-1]
            for at, level in enumerate(levels)
            if level.startswith("{")
        }
        """That the topic's levels fill in."""
        own = ["+" if at in self._columns else level for at, level in enumerate(levels)]
        self._filter, self._subscription = "/".join(own), "/".join(shared + own)
        self._losses: deque[float] = deque(maxlen=3)
        """When it was last cut off."""
        self._is_taken_over = False
        self._has_values, self._last_arrival = "{tag}" in settings.levels, datetime.now(UTC)

    def succeeds(self, name: str) -> bool:
        """A default name changes with the topic. The session must not stay behind and fill up."""
        return self._settings.name is None and name.startswith("mqtt:")

    def messages(self, position: Any) -> Generator[Message | None]:
        state = position or {"id": f"farwatch{secrets.token_hex(7)}", "recent": []}
        if position is None:
            yield Message(state)
        client_id = self._settings.client_id or state["id"]
        old_id, old = state.get("session", (None, None))
        with Connection(self._settings.version, client_id, self._tls, self._login) as link:
            had_session = link.open(*self._address)
            if old_id == client_id and not had_session:
                self._losses.clear()
                yield Gap(state, _LOST_SESSION)
            elif self._is_taken_over and not self.trouble:
                self.trouble = _TAKEN_OVER
                yield Gap(state, _TAKEN_OVER)
            try:
                link.subscribe(self._subscription, old if old_id == client_id else None)
                yield Message(state := state | {"session": [client_id, self._subscription]})
                yield from self._read(
                    link, state, old and "/".join(_split_share(old.split("/"))[1])
                )
            except CutOffError as error:
                self._losses.append(time.monotonic())
                is_repeated = len(self._losses) == 3 and self._losses[0] > time.monotonic() - 20
                self._is_taken_over |= error.is_takeover or is_repeated
                if self._is_taken_over:
                    raise FarwatchError(_TAKEN_OVER) from None
                raise

    def _read(
        self, link: Connection, state: Any, old_filter: str | None
    ) -> Iterator[Message | None]:
        batcher, since = Batcher(self.name, self._input, state, _remember), time.monotonic()
        while True:
            if arrived := link.receive():
                known = set(batcher.position["recent"])
                found = (self._record(message, old_filter, known) for message in arrived)
                yield from batcher.messages([record for record in found if record])
                link.acknowledge(arrived)
                if batcher.position["recent"]:
                    # From here the broker may give the same packet ids to new, equal values.
                    link.wait_for_broker()
                    done = set(map(_mark, arrived))
                    recent = [mark for mark in batcher.position["recent"] if mark not in done]
                    batcher.position = batcher.position | {"recent": recent}
                    yield Message(batcher.position)
            if time.monotonic() - since > _CALM_SECONDS:
                self._is_taken_over, self.trouble = False, None
            yield None

    def _record(
        self, message: paho.MQTTMessage, old_filter: str | None, known: set[str]
    ) -> Record | None:
        # A broker sends its retained messages at every subscription. An empty one only clears them.
        is_retained = message.retain and not message.dup
        is_old = is_retained and old_filter and paho.topic_matches_sub(old_filter, message.topic)
        if is_old or not message.payload or not paho.topic_matches_sub(self._filter, message.topic):
            return None
        if not message.qos:
            self.warning = "messages come at QoS 0, so any sent while farwatch is down are lost"
        levels = message.topic.split("/")
        cells: dict[str, Any] = {column: levels[at] for at, column in self._columns.items()}
        is_bare = self._has_values and message.payload.lstrip()[:1] not in (b"{", b"[")
        mark = None
        if is_bare or not self._input.time:
            mark = _mark(message)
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


def _split_share(levels: list[str]) -> tuple[list[str], list[str]]:
    """A shared subscription has a prefix, which its messages' topics lack."""
    size = {"$share": 2, "$queue": 1}.get(levels[0], 0)
    return levels[:size], levels[size:]


def _mark(message: paho.MQTTMessage) -> str:
    identity = f"{message.mid} {message.topic} ".encode() + message.payload
    return blake2b(identity, digest_size=6).hexdigest()


def _remember(position: Any, stored: Sequence[Record]) -> Any:
    recent = position["recent"] + [record.mark for record in stored if record.mark]
    return position | {"recent": recent[-2 * IN_FLIGHT :]}


def _tls(settings: MqttSettings, config: Config) -> ssl.SSLContext:
    try:
        ca = settings.ca and config.path(settings.ca)
        context = context_for(ca) if ca else ssl.create_default_context()
        if settings.certificate and settings.key:
            context.load_cert_chain(
                config.path(settings.certificate), config.path(settings.key), ""
            )
    except OSError as error:
        raise ConfigError(
            f"source {settings.title}: cannot use its certificates: {error}"
        ) from None
    return context
