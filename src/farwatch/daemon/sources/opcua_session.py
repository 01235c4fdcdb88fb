"""One secured session with an OPC UA server: its subscription, and reads of its history."""

import asyncio
import socket
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path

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
_MAKING = threading.Lock()


class Session:
    def __init__(self, settings: OpcUaSettings, config: Config) -> None:
        self._settings, self._config, self._url = settings, config, settings.url.reveal()
        if not self._url.startswith("opc.tcp://"):
            raise ConfigError("an opcua source's url starts with opc.tcp://")
        self._login = [s and s.reveal() for s in (settings.username, settings.password)]
        for name in filter(None, (settings.server_certificate, settings.certificate, settings.key)):
            if not config.path(name).is_file():
                raise ConfigError(f"source {settings.title}: there is no file {config.path(name)}")
        self._is_connected = False

    async def open(self, nodes: list[ua.NodeId]) -> dict[str, list[int]]:
        """Returns what is wrong with any of the nodes."""
        self._client = client = Client(self._url, timeout=_SILENCE_SECONDS, watchdog_intervall=5)
        self._is_connected, self._nodes, self._sequence = False, len(nodes), 0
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
        return await self._watch(made.SubscriptionId, nodes)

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

    async def _watch(self, subscription: int, nodes: list[ua.NodeId]) -> dict[str, list[int]]:
        # Under the usual trigger, a run of equal values would arrive as one.
        every = ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp)
        problems = defaultdict(list)
        for first in range(0, len(nodes), _NODES_AT_ONCE):
            items = [
                ua.MonitoredItemCreateRequest(
                    ua.ReadValueId(node, ua.AttributeIds.Value),
                    ua.MonitoringMode.Reporting,
                    ua.MonitoringParameters(at, self._settings.interval / 1000, every, QUEUE, True),
                )
                for at, node in enumerate(nodes[first : first + _NODES_AT_ONCE], first)
            ]
            wanted = ua.CreateMonitoredItemsParameters(
                subscription, ua.TimestampsToReturn.Both, items
            )
            for at, made in enumerate(
                await self._client.uaclient.create_monitored_items(wanted), first
            ):
                self._queue_sizes[at] = made.RevisedQueueSize
                if not made.StatusCode.is_good():
                    problems[made.StatusCode.name].append(at)
                elif made.RevisedQueueSize <= 1:
                    problems["the server queues one value, so quick changes are lost"].append(at)
        return problems

    async def receive(self) -> tuple[Values, set[int]]:
        """What has come, and the nodes that may have had other values just before."""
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
                self._doubtful = set(range(self._nodes))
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
        self, node: ua.NodeId, start: datetime, end: datetime, most: int = 0
    ) -> AsyncIterator[list[ua.DataValue]]:
        """In pages, and backwards if `end` is the earlier. There are none without a history."""
        details = ua.ReadRawModifiedDetails(False, start, end, most, ReturnBounds=False)
        rest = None
        while True:
            try:
                result = await self._client.get_node(node).history_read(details, rest)
            except ua.UaStatusCodeError:
                if self._client.uaclient.state.name != "CONNECTED":
                    raise
                return
            if not result.StatusCode.is_good() or not result.HistoryData:
                return
            found = result.HistoryData.DataValues or ()
            if most and result.ContinuationPoint:  # the server has few of these to give out
                await self._release(node, details, result.ContinuationPoint)
            yield list(found)
            if (
                most
                or not result.ContinuationPoint
                or (result.ContinuationPoint == rest and not found)
            ):
                return
            rest = result.ContinuationPoint

    async def _release(self, node: ua.NodeId, details: object, point: bytes) -> None:
        nodes = [ua.HistoryReadValueId(NodeId=node, ContinuationPoint=point)]
        await self._client.uaclient.history_read(
            ua.HistoryReadParameters(details, ReleaseContinuationPoints=True, NodesToRead=nodes)
        )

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
