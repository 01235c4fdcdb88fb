"""One secured session with an OPC UA server: its subscription, and reads of its history."""

import asyncio
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from farwatch.config import Config
from farwatch.config.sources import OpcUaSettings
from farwatch.errors import ConfigError, FarwatchError
from farwatch.formats.writing import replacing

Values = dict[int, list[ua.DataValue]]
"""By the node's place in the config."""

QUEUE = 10_000
PUBLISH_MS = 100
_SILENCE_SECONDS = 10
_NODES_AT_ONCE = 500
_OVERFLOW = 0x480
RETRY_SECONDS = 3
PAGE = 5000
_MOST_ITEMS_PER_CALL = ua.NodeId(11714)
_TRIGGERS = {
    # Under the usual trigger, a run of equal values would arrive as one.
    "timestamp": ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp),
    "value": None,
}
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
_MAKING = threading.Lock()


class NodeName(NamedTuple):
    id: ua.NodeId
    namespace: str | None
    """A URI, whose index only the server knows."""

    @staticmethod
    def parse(text: str) -> NodeName:
        found = re.fullmatch(r"nsu=([^;]*);(.*)", text, re.DOTALL)
        return NodeName(
            ua.NodeId.from_string(found[2] if found else text), found and unquote(found[1])
        )


class HistoryError(Exception):
    """The server has no history, or has failed to give all of it."""


class Session:
    def __init__(self, settings: OpcUaSettings, config: Config) -> None:
        self._settings, self._config, self._url = settings, config, settings.url.reveal()
        if not self._url.startswith("opc.tcp://"):
            raise ConfigError("an opcua source's url starts with opc.tcp://")
        try:
            url = urlsplit(self._url)
            self._url = (
                self._url if url.port else url._replace(netloc=f"{url.netloc}:4840").geturl()
            )
        except ValueError:
            raise ConfigError("an opcua source's url is opc.tcp://HOST:PORT") from None
        self._login = [s and s.reveal() for s in (settings.username, settings.password)]
        for name in filter(None, (settings.server_certificate, settings.certificate, settings.key)):
            if not config.path(name).is_file():
                raise ConfigError(f"source {settings.title}: there is no file {config.path(name)}")
        self._is_connected = False

    async def open(self, nodes: list[NodeName]) -> None:
        self._client = client = Client(self._url, timeout=_SILENCE_SECONDS, watchdog_intervall=5)
        self._is_connected, self._names, self._sequence = False, nodes, 0
        self._ids: dict[int, ua.NodeId] = {}
        self.refused: dict[int, str] = dict.fromkeys(range(len(nodes)), "")
        self.cautions: dict[int, str] = {}
        """Both by node, with the reason."""
        self._arrived: asyncio.Queue[ua.PublishResult] = asyncio.Queue()
        self._queue_sizes: dict[int, int] = {}
        self._doubtful = set(range(len(nodes)))
        client.name = client.description = "farwatch"
        client.session_timeout = 60_000
        for give, secret in zip((client.set_user, client.set_password), self._login, strict=True):
            if secret:
                give(secret)
        if self._settings.security != "none":
            await self._secure(client)
        await client.connect()
        self._is_connected = True
        # asyncua's own subscriptions hide the revised queue sizes and the sequence numbers.
        wanted = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=PUBLISH_MS,
            RequestedLifetimeCount=600,
            RequestedMaxKeepAliveCount=10,
            PublishingEnabled=True,
        )
        made = await client.uaclient.create_subscription(wanted, self._arrived.put_nowait)
        beat = made.RevisedPublishingInterval * made.RevisedMaxKeepAliveCount / 1000
        self._patience, self._heard = max(_SILENCE_SECONDS, 3 * beat), time.monotonic()
        self._subscription, self._at_once = made.SubscriptionId, _NODES_AT_ONCE
        with suppress(ua.UaStatusCodeError):  # not every server states it
            most = await client.get_node(_MOST_ITEMS_PER_CALL).read_value()
            self._at_once = min(most or _NODES_AT_ONCE, _NODES_AT_ONCE)
        await self._watch()

    async def _secure(self, client: Client) -> None:
        settings, path = self._settings, self._config.path
        if settings.certificate and settings.key:
            certificate, key = path(settings.certificate), path(settings.key)
        else:
            certificate, key = _own_certificate(path(self._config.daemon.state))
        try:
            names = (
                await uacrypto.load_certificate(certificate)
            ).extensions.get_extension_for_class(x509.SubjectAlternativeName)
            client.application_uri = names.value.get_values_for_type(
                x509.UniformResourceIdentifier
            )[0]
            await client.set_security(
                getattr(security_policies, f"SecurityPolicy{settings.security}"),
                *(certificate, key),
                server_certificate=str(path(str(settings.server_certificate))),
                mode=ua.MessageSecurityMode.SignAndEncrypt,
            )
        except (ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
            raise FarwatchError(f"cannot use its certificates (.der or .pem): {error}") from None

    async def _watch(self) -> None:
        """Asks for the nodes that are not watched yet. A server may still be loading them."""
        self._tried, self._ids = time.monotonic(), await self._resolve()
        for at in self.refused.keys() - self._ids.keys():
            self.refused[at] = "the server has no such namespace"
        await self._ask(
            [at for at in self.refused if at in self._ids], _TRIGGERS[self._settings.trigger]
        )
        # Older servers allow no filter on Boolean and String nodes.
        await self._ask([at for at, why in self.refused.items() if "Filter" in why], None)

    async def _resolve(self) -> dict[int, ua.NodeId]:
        has_uris = any(name.namespace for name in self._names)
        uris = await self._client.get_namespace_array() if has_uris else []
        return {
            at: ua.NodeId(id_.Identifier, uris.index(uri)) if uri else id_
            for at, (id_, uri) in enumerate(self._names)
            if not uri or uri in uris
        }

    async def _ask(self, nodes: list[int], trigger: ua.DataChangeFilter | None) -> None:
        interval = self._settings.interval / 1000
        for some in batched(nodes, self._at_once, strict=False):
            items = [
                ua.MonitoredItemCreateRequest(
                    ua.ReadValueId(self._ids[at], ua.AttributeIds.Value),
                    ua.MonitoringMode.Reporting,
                    ua.MonitoringParameters(at, interval, trigger, QUEUE, True),
                )
                for at in some
            ]
            wanted = ua.CreateMonitoredItemsParameters(
                self._subscription, ua.TimestampsToReturn.Both, items
            )
            results = await self._client.uaclient.create_monitored_items(wanted)
            for at, made in zip(some, results, strict=True):
                if not made.StatusCode.is_good():
                    self.refused[at] = made.StatusCode.name
                    continue
                del self.refused[at]
                self._queue_sizes[at], revised = made.RevisedQueueSize, made.RevisedSamplingInterval
                if made.RevisedQueueSize <= 1 and revised < PUBLISH_MS:
                    self.cautions[at] = "the server queues one value, so quick changes are lost"
                elif revised > max(interval, PUBLISH_MS):
                    self.cautions[at] = (
                        f"the server samples every {revised:g} ms, so quicker changes are lost. "
                        "Set `interval` to that"
                    )

    async def receive(self) -> tuple[Values, set[int]]:
        """What has come, and the nodes that may have had other values just before."""
        if self.refused and time.monotonic() - self._tried > RETRY_SECONDS:
            await self._watch()
        values: Values = defaultdict(list)
        try:
            async with asyncio.timeout(0.3):
                message = (await self._arrived.get()).NotificationMessage
        except TimeoutError:
            if self._client.uaclient.state.name != "CONNECTED":
                raise FarwatchError("the connection to the server was lost") from None
            if time.monotonic() - self._heard > self._patience:
                raise FarwatchError("the server has gone silent") from None
            return values, set()
        self._heard = time.monotonic()
        if message.NotificationData:
            if self._sequence and message.SequenceNumber != self._sequence + 1:
                self._doubtful = set(range(len(self._names)))
            self._sequence = message.SequenceNumber
        for notification in message.NotificationData or ():
            if not isinstance(notification, ua.DataChangeNotification):
                raise FarwatchError("the server ended the subscription")
            for item in notification.MonitoredItems:
                values[item.ClientHandle].append(item.Value)
        for node, own in values.items():
            is_marked = own[0].StatusCode and own[0].StatusCode.value & _OVERFLOW == _OVERFLOW
            if is_marked or len(own) >= self._queue_sizes[node] > 1:  # not every server marks it
                self._doubtful.add(node)
        doubtful, self._doubtful = self._doubtful, self._doubtful - values.keys()
        return values, doubtful

    async def history(
        self, node: int, start: datetime, end: datetime
    ) -> AsyncIterator[list[ua.DataValue]]:
        """In pages. Raises `HistoryError`."""
        point = None
        while True:
            found, point = await self._page(node, start, end, PAGE, point)
            if point or len(found) < PAGE:
                yield found
                if not point:
                    return
                continue
            # Some servers end a full page with no continuation point. Its last time may go on.
            start = time_of(found[-1])
            if not (held := [value for value in found if time_of(value) < start]):
                raise HistoryError
            yield held

    async def has_history_at(self, node: int, moment: datetime) -> bool:
        """Whether it reaches back so far."""
        found, point = await self._page(node, moment, _LONG_AGO, 1, None)
        if point:  # the server has few of these to give out
            await self._page(node, moment, _LONG_AGO, 1, point, is_last=True)
        return bool(found)

    async def _page(
        self,
        node: int,
        start: datetime,
        end: datetime,
        most: int,
        point: bytes | None,
        is_last: bool = False,
    ) -> tuple[list[ua.DataValue], bytes | None]:
        wanted = ua.HistoryReadParameters(
            ua.ReadRawModifiedDetails(False, start, end, most, ReturnBounds=False),
            ua.TimestampsToReturn.Source,
            is_last,
            [ua.HistoryReadValueId(NodeId=self._ids[node], ContinuationPoint=point)],
        )
        try:
            (result,) = await self._client.uaclient.history_read(wanted)
        except ua.UaStatusCodeError:
            if self._client.uaclient.state.name != "CONNECTED":
                raise
            raise HistoryError from None
        found = list((result.HistoryData and result.HistoryData.DataValues) or ())
        is_stuck = point and result.ContinuationPoint == point and not found
        if not is_last and (is_stuck or not result.StatusCode.is_good()):
            raise HistoryError
        return found, result.ContinuationPoint

    def explain(self, error: Exception) -> str:
        problem = str(error) or "no answer"
        if (
            self._is_connected
            or self._settings.security == "none"
            or isinstance(error, ConnectionRefusedError)
        ):
            return problem
        return (
            f"{problem}. Is server_certificate the server's, and does the server trust farwatch's?"
        )

    async def close(self) -> None:
        if self._is_connected and self._client.uaclient.state.name == "CONNECTED":
            await asyncio.wait_for(self._client.disconnect(), 2)
        self._client.disconnect_socket()


def time_of(value: ua.DataValue) -> datetime:
    """OPC UA's time begins in 1601, which stands for none."""
    stamps = (t for t in (value.SourceTimestamp, value.ServerTimestamp) if t and t.year > 1601)
    return next(stamps, None) or datetime.now(UTC)


def _own_certificate(folder: Path) -> tuple[Path, Path]:
    """Made once, since the server's keeper must be told to trust each new one."""
    certificate, key_file = folder / "opcua-certificate.der", folder / "opcua-key.pem"
    with _MAKING:
        if not certificate.exists():
            key, host = cert_gen.generate_private_key(), socket.gethostname()
            names = [x509.UniformResourceIdentifier(f"urn:{host}:farwatch"), x509.DNSName(host)]
            uses = [x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]
            made = cert_gen.generate_self_signed_app_certificate(
                key, "farwatch", {}, names, uses, 7300
            )
            with replacing(key_file, is_secret=True) as file:
                file.write(cert_gen.dump_private_key_as_pem(key))
            with replacing(certificate) as file:
                file.write(made.public_bytes(Encoding.DER))
    return certificate, key_file
