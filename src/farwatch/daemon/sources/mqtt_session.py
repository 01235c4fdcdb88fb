"""One connection to an MQTT broker, which acknowledges only when told to."""

import ssl
import time
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from farwatch.daemon.sources import records
from farwatch.errors import FarwatchError

IN_FLIGHT = 2000
KEEPALIVE_SECONDS = 20
_ANSWER_SECONDS = 10
_FOR_EVER = 0xFFFF_FFFF
_SESSION_TAKEN_OVER = 0x8E


class CutOffError(FarwatchError):
    def __init__(self, is_takeover: bool) -> None:
        super().__init__("the connection to the broker was lost")
        self.is_takeover = is_takeover


class Connection:
    """It reads only when asked to, so that what cannot be stored yet stays with the broker."""

    def __init__(
        self, version: str, client_id: str, tls: ssl.SSLContext | None, login: list[str | None]
    ) -> None:
        self._is_5 = version == "5"
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._is_5 else False,
            protocol=paho.MQTTv5 if self._is_5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if tls:
            client.tls_set_context(tls)
        client.username_pw_set(*login)
        self._answers: list[Any] = []
        self._arrived: list[paho.MQTTMessage] = []
        client.on_connect = lambda _, __, flags, reason, ___: self._answers.append((flags, reason))
        client.on_subscribe = lambda _, __, ___, reasons, ____: self._answers.append(
            (None, *reasons)
        )
        self._is_taken_over = False
        client.on_disconnect = lambda _, __, ___, reason, ____: self._note_disconnection(reason)
        client.on_message = lambda _, __, message: self._arrived.append(message)

    def _note_disconnection(self, reason: Any) -> None:
        self._is_taken_over |= reason == _SESSION_TAKEN_OVER

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()

    def open(self, host: str, port: int) -> bool:
        """Says whether the broker still had the session."""
        options: dict[str, Any] = {}
        if self._is_5:
            properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _FOR_EVER, IN_FLIGHT
            options = {"clean_start": False, "properties": properties}
        try:
            self._client.connect(host, port, KEEPALIVE_SECONDS, **options)
        except OSError as error:
            raise FarwatchError(f"cannot connect to {host}:{port}: {error}") from None
        return bool(self._answer("connection").session_present)

    def subscribe(self, topic: str, instead_of: str | None) -> None:
        """The session keeps old subscriptions, and each may bring its own copy of a message."""
        if instead_of and instead_of != topic:
            self._client.unsubscribe(instead_of)
        self._client.subscribe(topic, qos=1)
        self._answer("subscription")

    def _answer(self, what: str) -> Any:
        deadline, is_open = time.monotonic() + _ANSWER_SECONDS, True
        while not self._answers:
            if not is_open or time.monotonic() > deadline:
                raise FarwatchError(f"the broker did not answer the {what}")
            is_open = self._client.loop(0.2) == paho.MQTT_ERR_SUCCESS
        flags, reason = self._answers.pop(0)
        if reason.is_failure:
            raise FarwatchError(f"the broker refused the {what}: {reason}")
        return flags

    def receive(self) -> list[paho.MQTTMessage]:
        """What comes without a pause, or nothing after a short wait."""
        patience, size, deadline = 0.2, 0, time.monotonic() + 0.3
        while len(self._arrived) < IN_FLIGHT and size < records.MAX_BYTES:
            before = len(self._arrived)
            self._listen(patience)
            if len(self._arrived) == before or time.monotonic() > deadline:
                break
            patience, size = 0.002, size + len(self._arrived[-1].payload)
        arrived, self._arrived = self._arrived, []
        return arrived

    def _listen(self, patience: float) -> None:
        if self._client.loop(patience) != paho.MQTT_ERR_SUCCESS:
            raise CutOffError(self._is_taken_over)

    def wait_for_broker(self) -> None:
        """Until it has handled all that was sent. It answers a ping in turn."""
        self._client._send_pingreq()  # paho has no public call for it
        while self._client._ping_t:
            self._listen(0.2)

    def acknowledge(self, messages: list[paho.MQTTMessage]) -> None:
        for message in messages:
            self._client.ack(message.mid, message.qos)
