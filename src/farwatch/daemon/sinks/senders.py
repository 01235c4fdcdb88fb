"""The kinds of sink. A failure is told without its address, which may hold a secret."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import requests
lazy import apprise

from farwatch.config import Config
from farwatch.config.daemon import Sink, is_loopback
from farwatch.daemon.sinks import message
from farwatch.engine import Alert
from farwatch.errors import ConfigError, FarwatchError

TIMEOUT_SECONDS = 10


class Sender:
    needs_refreshing = False
    """Whether it must be told again, every minute, of the alerts that are firing."""

    def send(self, alerts: Sequence[Alert]) -> None:
        """Raises `FarwatchError` unless they have arrived."""
        raise NotImplementedError


def for_sink(sink: Sink, config: Config) -> Sender:
    kinds: dict[str, Callable[[Sink, Config], Sender]] = {
        "jsonl": JsonLines,
        "webhook": Webhook,
        "alertmanager": Alertmanager,
        "apprise": Apprise,
    }
    return kinds[sink.type](sink, config)


class JsonLines(Sender):
    def __init__(self, sink: Sink, config: Config) -> None:
        self._path = None if sink.path is None else config.path(sink.path)

    def send(self, alerts: Sequence[Alert]) -> None:
        text = "".join(json.dumps(alert) + "\n" for alert in alerts)
        try:
            if self._path is None:
                sys.stdout.write(text)
                sys.stdout.flush()
                return
            with self._path.open("a+b") as file:  # opened each time, so that it can be rotated
                file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + text.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise FarwatchError(f"cannot write: {error.strerror}") from None


def session_for(url: str, what: str) -> requests.Session:
    try:
        address = urlsplit(url)
    except ValueError:
        address = urlsplit("")
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ConfigError(f"{what} must start with http:// or https://")
    session = requests.Session()
    session.trust_env = not is_loopback(address.hostname)  # no proxy can reach that
    return session


class Webhook(Sender):
    def __init__(self, sink: Sink, config: Config) -> None:
        assert sink.url is not None
        self._page = config.daemon.page_address()
        self._url = sink.url.reveal()
        self._session = session_for(self._url, f"the url of a {sink.type} sink")
        self._session.headers.update({name: value.reveal() for name, value in sink.headers.items()})

    def send(self, alerts: Sequence[Alert]) -> None:
        self._post(self._url, {"alerts": alerts, "text": message.body(alerts, self._page)})

    def _post(self, url: str, body: Any) -> None:
        try:
            reply = self._session.post(
                url, json=body, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
        except (requests.RequestException, ValueError) as error:
            raise FarwatchError(f"no answer ({type(error).__name__})") from None
        if not 200 <= reply.status_code < 300:
            raise FarwatchError(f"it answered {reply.status_code}")


class Alertmanager(Webhook):
    """It ends an alert at `endsAt`, and forgets all of them when it restarts."""

    needs_refreshing = True

    def send(self, alerts: Sequence[Alert]) -> None:
        latest = {json.dumps(a["labels"]): a for alert in alerts for a in self._translate(alert)}
        base = self._url.rstrip("/").removesuffix("/api/v2/alerts")
        self._post(f"{base}/api/v2/alerts", list(latest.values()))

    def _translate(self, alert: Alert) -> Iterator[dict[str, Any]]:
        """Labels are the identity, so a change of severity ends one alert and starts another."""
        now, event = datetime.now(UTC), alert["event"]
        names = {
            key: alert.get(key) for key in ("monitor", "unit", "constraint", "fault", "episode")
        }
        kind = "Stale" if alert["constraint"] is None else alert["metric"].capitalize()
        if "subject" in alert:
            kind, names = (
                "Unhealthy",
                names | {key: alert.get(key) for key in ("metric", "subject")},
            )
        labels = {"alertname": f"Farwatch{kind}"} | {k: v for k, v in names.items() if v}
        for severity in ("warning", "critical")[: 1 + (alert["severity"] == "critical")]:
            is_active = severity == alert["severity"] and event not in ("resolved", "retracted")
            yield {
                "labels": labels | {"severity": severity},
                "annotations": {
                    "summary": message.line(alert),
                    "event": event,
                    "value": str(alert["value"]),
                },
                "generatorURL": message.link(alert, self._page),
                "startsAt": now.isoformat(),
                "endsAt": (now + timedelta(minutes=4 * is_active)).isoformat(),
            }


class Apprise(Sender):
    def __init__(self, sink: Sink, config: Config) -> None:
        assert sink.url is not None
        self._page = config.daemon.page_address()
        logging.getLogger("apprise").disabled = True  # it logs parts of addresses
        self._apprise = apprise.Apprise()
        if not self._apprise.add([sink.url.reveal()]):
            raise ConfigError("Apprise does not understand the url of an apprise sink")

    def send(self, alerts: Sequence[Alert]) -> None:
        is_trouble = any(alert["event"] not in ("resolved", "retracted") for alert in alerts)
        kind = "failure" if is_trouble else "success"
        if not self._apprise.notify(
            message.body(alerts, self._page), message.title(alerts), kind, body_format="text"
        ):
            raise FarwatchError("Apprise could not deliver the message")
