"""The settings of the daemon's sources."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from farwatch.config.daemon import Secret
from farwatch.config.input import Input
from farwatch.config.scorers import Rows as WholeNumber
from farwatch.config.section import Section, problem
from farwatch.config.values import Pause, Text, as_list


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


def _filled(text: str) -> str:
    if not text:
        raise ValueError("needs a value")
    return text


Filled = Annotated[Text, AfterValidator(_filled)]
Partitions = Annotated[
    tuple[WholeNumber, ...],
    BeforeValidator(as_list),
    WithJsonSchema({"type": ["array", "integer"]}),
]
Nodes = Annotated[
    tuple[Node, ...], BeforeValidator(_listed, json_schema_input_type=list[Node] | dict[str, str])
]


class SourceSettings(Section):
    extra: ClassVar[str | None] = None
    """The optional packages that it needs."""

    name: Text | None = None
    """Its name in `status` and metrics, which also keeps its position. Default: from its topic."""

    @property
    def title(self) -> str:
        raise NotImplementedError

    def misfit(self, given: Input) -> str | None:
        """What is wrong, if its rows cannot have the columns that `input` names."""
        return None


class FileSettings(SourceSettings):
    """Growing CSV or JSON Lines files."""

    type: Literal["file"]
    """The kind of source."""
    path: Filled
    """A file or a glob."""

    @property
    def title(self) -> str:
        return self.name or self.path


class KafkaSettings(SourceSettings):
    """A Kafka topic."""

    extra = "kafka"

    type: Literal["kafka"]
    """The kind of source."""
    brokers: Secret
    """`HOST:PORT,HOST:PORT`."""
    topic: Filled
    """Its name."""
    partitions: Partitions = ()
    """Those that this daemon reads. Default: all."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin at first. A partition that the topic gains later is read from its start."""
    options: dict[str, Secret] = {}  # noqa: RUF012  (pydantic copies it)
    """librdkafka's own settings, such as `security.protocol` and `sasl.password`."""

    @property
    def title(self) -> str:
        return self.name or f"kafka:{self.topic}"


class _ClientSettings(SourceSettings):
    url: Secret
    """`mqtt://HOST:PORT`, `mqtts://HOST:PORT` or `opc.tcp://HOST:PORT/PATH`."""
    username: Secret | None = None
    """For the broker or the server."""
    password: Secret | None = None
    """Write it as `${VARIABLE}`."""
    certificate: Text | None = None
    """farwatch's own certificate. For OPC UA, one is made in `daemon.state` by default."""
    key: Text | None = None
    """That certificate's private key."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise problem("`certificate` and `key` go together")
        return self


class MqttSettings(_ClientSettings):
    """A subscription at an MQTT broker."""

    extra = "mqtt"

    type: Literal["mqtt"]
    """The kind of source."""
    topic: Filled
    """A level in it may be `+`, `#`, `{unit}` or `{tag}`."""
    ca: Text | None = None
    """The certificates that an `mqtts` broker's must be signed by. Default: the system's."""
    client_id: Text | None = None
    """The name of the session. Default: a random one, which is kept in the state."""
    version: Literal["5", "3.1.1"] = "5"
    """Of MQTT."""

    @model_validator(mode="after")
    def _has_whole_levels(self) -> Self:
        for at, level in enumerate(self.levels):
            if not re.fullmatch(r"[^+#{}]*|\+|\{[^{}]+\}", level) and self.levels[at:] != ["#"]:
                raise problem(f"{level!r} must be a whole level, and # the last", "topic")
        return self

    @property
    def title(self) -> str:
        return self.name or f"mqtt:{self.topic}"

    @property
    def levels(self) -> list[str]:
        return self.topic.split("/")

    def misfit(self, given: Input) -> str | None:
        return _misfit(given, "{tag}" in self.levels, "{unit}" in self.levels)


class OpcUaSettings(_ClientSettings):
    """Values on an OPC UA server."""

    extra = "opcua"

    type: Literal["opcua"]
    """The kind of source."""
    nodes: Nodes
    """`{TAG: NODE}`, or a list of `{node, tag, unit}`."""
    unit: Text | None = None
    """The unit of the nodes."""
    security: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss", "none"] = (
        "Basic256Sha256"
    )
    """The policy. All but `none` sign and encrypt."""
    server_certificate: Text | None = None
    """The only certificate that the server may have."""
    interval: Pause = 0
    """How often the server samples the nodes. Default: as often as it can."""
    trigger: Literal["timestamp", "value"] = "timestamp"
    """What makes a new row: a new timestamp, or only a new value or status."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.nodes:
            raise problem("needs at least one node", "nodes")
        if self.security != "none" and not self.server_certificate:
            raise problem(
                "needs `server_certificate`, the file of the server's own certificate. To trust "
                "any server and send in the clear, set `security: none`."
            )
        return self

    @property
    def title(self) -> str:
        return self.name or (f"opcua:{self.unit}" if self.unit else "opcua")

    def misfit(self, given: Input) -> str | None:
        units = {node.unit or self.unit for node in self.nodes}
        found = _misfit(given, sends_values=True, names_units=any(units))
        if not found and None in units and given.unit:
            return "input.unit is set, so each node needs a `unit`"
        return found


def _misfit(given: Input, sends_values: bool, names_units: bool) -> str | None:
    if sends_values and (given.tag is None or len(given.time) != 1):
        return (
            "it sends one value at a time, which needs the long layout. Set "
            "`input: {time: time, tag: tag, value: value}`."
        )
    if names_units and len(given.unit) != 1:
        return "it names units, so input.unit must name one column, such as `unit: unit`"
    return None


Source = Annotated[
    FileSettings | MqttSettings | OpcUaSettings | KafkaSettings, Field(discriminator="type")
]
