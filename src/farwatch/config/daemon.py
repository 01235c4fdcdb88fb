"""The settings of the daemon, its sources and its sinks."""

import ipaddress
import os
import re
import socket
from hashlib import blake2b
from typing import Annotated, Literal, Self

from pydantic import PlainValidator, WithJsonSchema, model_validator

from farwatch.config import values
from farwatch.config.section import Section, problem
from farwatch.config.values import Duration, Pause, Text, Texts
from farwatch.core.specs import DAY, SECOND
from farwatch.errors import ConfigError


class Expandable:
    """Text that may hold `${VARIABLE}`s and secrets. It is expanded when used, and never shown."""

    def __init__(self, written: object) -> None:
        self._written = values.text(written)

    def __repr__(self) -> str:
        return "(hidden)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expandable) and self._written == other._written

    def __hash__(self) -> int:
        return hash(self._written)

    @property
    def digest(self) -> str:
        return blake2b(self._written.encode(), digest_size=4).hexdigest()

    def as_variable(self) -> str | None:
        """As it is written, if that is just a variable's name and so no secret."""
        return self._written if re.fullmatch(r"\$\{\w+\}", self._written) else None

    def reveal(self) -> str:
        def value(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                raise ConfigError(f"the config needs the environment variable {match[1]}. Set it.")
            return os.environ[match[1]]

        return re.sub(r"\$\{(\w+)\}", value, self._written)


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65_536):
        raise ConfigError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:9470")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _address(written: object) -> Expandable:
    if "${" not in values.text(written):
        split_address(values.text(written))
    return Expandable(written)


_STRING = WithJsonSchema({"type": "string"})
Secret = Annotated[Expandable, PlainValidator(lambda written: Expandable(written)), _STRING]
Address = Annotated[Expandable, PlainValidator(_address), _STRING]


class Tls(Section):
    """Serves HTTPS."""

    certificate: Text
    """A PEM file."""
    key: Text
    """Its private key, as a PEM file."""


class Daemon(Section):
    """`farwatch run`."""

    listen: Address = Expandable("127.0.0.1:9470")
    """`HOST:PORT`. Any host but a loopback one needs a `token`."""
    state: Text = "state"
    """The folder that holds its database."""
    retention: Duration = 90 * DAY
    """How far back samples are kept, so that corrections can be recounted. Default: `90d`."""
    retire_after: Duration | None = None
    """How long a unit may be silent before it retires. Default: `retention`."""
    unhealthy_after: Pause = 60 * SECOND
    """How long a problem of the daemon's own lasts before it is sent. Default: `1min`."""
    heartbeat: Secret | None = None
    """A URL that is called each minute while the daemon is healthy."""
    token: Secret | None = None
    """Requests must then carry `Authorization: Bearer TOKEN`. Write it as `${VARIABLE}`."""
    tls: Tls | None = None
    """Serves HTTPS with these files."""
    url: Secret | None = None
    """Where people reach the dashboard, for the links in alerts. Default: from `listen`."""

    def page_address(self) -> str:
        if self.url is not None:
            return self.url.reveal().rstrip("/") + "/"
        host, port = split_address(self.listen.reveal())
        host = socket.gethostname() if host in ("0.0.0.0", "::") else host
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"


class Sink(Section):
    """Where the daemon sends alerts."""

    type: Literal["jsonl", "webhook", "alertmanager", "apprise"]
    """`apprise` reaches mail and chat."""
    name: Text | None = None
    """Its name in logs and metrics, which also keeps its place in the outbox."""
    url: Secret | None = None
    """Its address, for all but `jsonl`. Write secrets in it as `${VARIABLE}`."""
    path: Text | None = None
    """The file that `jsonl` appends to. Default: standard output."""
    headers: dict[str, Secret] = {}  # noqa: RUF012  (pydantic copies it)
    """HTTP headers for `webhook` and `alertmanager`."""
    severity: Literal["warning", "critical"] | None = None
    """The least that it gets. Default: `critical` for `webhook` and `apprise`, else `warning`."""
    monitors: Texts = ("*",)
    """The names or patterns of the monitors whose alerts it gets."""
    group_wait: Pause | None = None
    """How long to wait for more alerts to put in one message. Default: `3s` for `apprise`."""
    timeout: Duration = 10 * SECOND
    """How long one delivery may take. Default: `10s`."""
    ca: Text | None = None
    """A PEM file with the certificate authority to trust, for `webhook` and `alertmanager`."""

    @model_validator(mode="after")
    def _has_its_address(self) -> Self:
        if self.type != "jsonl" and self.url is None:
            raise problem(f"a {self.type} sink needs a `url`")
        unused = {
            "jsonl": ("url", "headers", "timeout", "ca"),
            "apprise": ("path", "headers", "ca"),
        }
        for key in unused.get(self.type, ("path",)):
            if key in self.model_fields_set:
                raise problem(f"does not apply to {self.type}. Remove it.", key)
        return self

    @property
    def reaches_people(self) -> bool:
        return self.type in ("webhook", "apprise")
