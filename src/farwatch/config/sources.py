"""The settings of the daemon's sources."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, WithJsonSchema, model_validator

from farwatch.config.daemon import Secret
from farwatch.config.scorers import Rows as WholeNumber
from farwatch.config.section import Section, problem
from farwatch.config.values import Pause, Text, as_list

if TYPE_CHECKING:
    from farwatch.config.model import Input

_CLIENT = ("url", "username", "password", "certificate", "key")
# The keys that each type needs, and then its others.
_KEYS = {
    "file": (("path",), ()),
    "mqtt": (("url", "topic"), (*_CLIENT, "ca", "client_id", "version")),
    "kafka": (("brokers", "topic"), ("partitions", "start", "options")),
    "opcua": (("url", "nodes"), (*_CLIENT, "unit", "security", "server_certificate", "interval")),
}


class Node(Section):
    """One value on an OPC UA server."""

    node: Text
    """Its id, such as `ns=2;s=Reactor.T2`."""
    tag: Text
    """The column that it stands for."""
    unit: Text | None = None
    """Default: the source's."""


def _listed(nodes: Any) -> Any:
    return [{"tag": t, "node": n} for t, n in nodes.items()] if isinstance(nodes, dict) else nodes


Partitions = Annotated[
    tuple[WholeNumber, ...],
    BeforeValidator(as_list),
    WithJsonSchema({"type": ["array", "integer"]}),
]
Nodes = Annotated[
    tuple[Node, ...], BeforeValidator(_listed, json_schema_input_type=list[Node] | dict[str, str])
]


class Source(Section):
    """Where the daemon finds rows, besides its HTTP API."""

    type: Literal["file", "mqtt", "opcua", "kafka"]
    """`file` follows growing CSV or JSON Lines files."""
    name: Text | None = None
    """Its name in `status` and metrics, which also keeps its position. Default: from its topic."""
    path: Text | None = None
    """A file or a glob."""
    url: Secret | None = None
    """`mqtt://HOST:PORT`, `mqtts://HOST:PORT` or `opc.tcp://HOST:PORT/PATH`."""
    topic: Text | None = None
    """A Kafka topic, or an MQTT one in which a level may be `+`, `#`, `{unit}` or `{tag}`."""
    username: Secret | None = None
    """For the broker or the server."""
    password: Secret | None = None
    """Write it as `${VARIABLE}`."""
    certificate: Text | None = None
    """farwatch's own certificate. For OPC UA, one is made in `daemon.state` by default."""
    key: Text | None = None
    """That certificate's private key."""
    ca: Text | None = None
    """The certificates that an `mqtts` broker's must be signed by. Default: the system's."""
    client_id: Text | None = None
    """The name of the MQTT session. Default: a random one, which is kept in the state."""
    version: Literal["5", "3.1.1"] = "5"
    """Of MQTT."""
    brokers: Secret | None = None
    """Kafka's, as `HOST:PORT,HOST:PORT`."""
    partitions: Partitions = ()
    """Those that this daemon reads. Default: all."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin in a partition that has no stored offset."""
    options: dict[str, Secret] = {}  # noqa: RUF012  (pydantic copies it)
    """librdkafka's own settings, such as `security.protocol` and `sasl.password`."""
    nodes: Nodes = ()
    """`{TAG: NODE}`, or a list of `{node, tag, unit}`."""
    unit: Text | None = None
    """The unit of the nodes."""
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    """The OPC UA policy. All but `none` sign and encrypt."""
    server_certificate: Text | None = None
    """The only certificate that the OPC UA server may have."""
    interval: Pause = 0
    """How often the OPC UA server samples the nodes. Default: as often as it can."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needed, others = _KEYS[self.type]
        for key in sorted(self.model_fields_set - {"type", "name", *needed, *others}):
            raise problem(f"does not apply to {self.type}. Remove it.", key)
        for key in (key for key in needed if not getattr(self, key)):
            raise problem(f"a source of type {self.type} needs `{key}`")
        if (self.certificate is None) != (self.key is None):
            raise problem("`certificate` and `key` go together")
        if self.type == "opcua" and self.security != "none" and not self.server_certificate:
            raise problem(
                "needs `server_certificate`, the file of the server's own certificate. To trust "
                "any server and send in the clear, set `security: none`."
            )
        for at, level in enumerate(levels := self.levels):
            if not re.fullmatch(r"[^+#{}]*|\+|\{[^{}]+\}", level) and levels[at:] != ["#"]:
                raise problem(f"{level!r} must be a whole level, and # the last", "topic")
        return self

    @property
    def title(self) -> str:
        return (
            self.name or self.path or ":".join(filter(None, (self.type, self.topic or self.unit)))
        )

    @property
    def levels(self) -> list[str]:
        return str(self.topic).split("/") if self.type == "mqtt" else []

    def misfit(self, given: Input) -> str | None:
        """What is wrong, if its rows cannot have the columns that `input` names."""
        has_values = self.type == "opcua" or "{tag}" in self.levels
        if has_values and (given.tag is None or len(given.time) != 1):
            return (
                "it sends one value at a time, which needs the long layout. Set "
                "`input: {time: time, tag: tag, value: value}`."
            )
        units = {node.unit or self.unit for node in self.nodes}
        if (any(units) or "{unit}" in self.levels) and len(given.unit) != 1:
            return "it names units, so input.unit must name one column, such as `unit: unit`"
        if None in units and given.unit:
            return "input.unit is set, so each node needs a `unit`"
        return None
