"""The kinds of sink. A failure is told without its address, which may hold a secret."""

import json
import logging
import math
import os
import re
import sys
from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

lazy import apprise
lazy from apprise.utils.parse import parse_urls

from farwatch.config import Config
from farwatch.config.daemon import Sink
from farwatch.core.specs import SECOND
from farwatch.daemon.sinks import message
from farwatch.daemon.sinks.http import Endpoint
from farwatch.engine import Alert
from farwatch.errors import ConfigError, FarwatchError

_FIRING_LASTS, _ONE_OFF_LASTS = timedelta(minutes=4), timedelta(minutes=11)
"""In Alertmanager, which by default notifies a group every five minutes."""


class Sender:
    needs_refreshing = False
    """Whether it must be told again, every minute, of the alerts that are firing."""
    most_alerts, most_bytes = 50_000, math.inf
    """In one message."""

    def send(self, alerts: Sequence[Alert], ended: Container[str] = ()) -> None:
        """Raises `FarwatchError` unless they have arrived. `ended` are episodes that are over."""
        raise NotImplementedError


def for_sink(sink: Sink, config: Config) -> list[Sender]:
    """One for each of its targets."""
    if sink.type == "apprise":
        assert sink.url is not None
        urls = parse_urls(sink.url.reveal()) or [""]  # type: ignore[no-untyped-call]
        return [Apprise(url, sink, config) for url in urls]
    kinds = {"jsonl": JsonLines, "webhook": Webhook, "alertmanager": Alertmanager}
    return [kinds[sink.type](sink, config)]


class JsonLines(Sender):
    def __init__(self, sink: Sink, config: Config) -> None:
        self._path = None if sink.path is None else config.path(sink.path)

    def send(self, alerts: Sequence[Alert], ended: Container[str] = ()) -> None:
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


class Webhook(Sender):
    most_alerts, most_bytes = 250, 100_000

    def __init__(self, sink: Sink, config: Config) -> None:
        assert sink.url is not None
        self._page, ca = config.daemon.page_address(), config.path(sink.ca) if sink.ca else None
        url, what = self._address(sink.url.reveal()), f"the url of a {sink.type} sink"
        self._endpoint = Endpoint(url, what, sink.timeout / SECOND, ca)
        self._endpoint.session.headers.update({k: v.reveal() for k, v in sink.headers.items()})

    def _address(self, url: str) -> str:
        return url

    def send(self, alerts: Sequence[Alert], ended: Container[str] = ()) -> None:
        text = message.body(alerts, ended, self._page)
        self._endpoint.call("POST", {"alerts": alerts, "text": text})


class Alertmanager(Webhook):
    """It ends an alert at `endsAt`, and forgets all of them when it restarts."""

    needs_refreshing = True

    def __init__(self, sink: Sink, config: Config) -> None:
        super().__init__(sink, config)
        self._unseen: dict[str, datetime] = {}
        """Episodes that were over before they were sent, and until when they are shown."""

    def _address(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"

    def send(self, alerts: Sequence[Alert], ended: Container[str] = ()) -> None:
        now, latest = datetime.now(UTC), dict[str, Any]()
        self._unseen = {episode: end for episode, end in self._unseen.items() if end > now}
        for alert in alerts:
            episode, event = alert["episode"], alert["event"]
            if event not in message.ENDINGS and episode in ended:
                self._unseen[episode] = now + _ONE_OFF_LASTS
            if event == "retracted" or (event == "resolved" and episode not in self._unseen):
                end = now
            else:
                end = self._unseen.get(episode) or now + (
                    _ONE_OFF_LASTS if alert["is_verdict"] else _FIRING_LASTS
                )
            latest |= {json.dumps(a["labels"]): a for a in self._translate(alert, now, end)}
        self._endpoint.call("POST", list(latest.values()))

    def _translate(self, alert: Alert, now: datetime, end: datetime) -> Iterator[dict[str, Any]]:
        """Labels are the identity, so a change of severity ends one alert and starts another."""
        keys = ["monitor", "unit", "constraint", "fault", "episode"]
        kind = "Stale" if alert["constraint"] is None else alert["metric"].title().replace("_", "")
        if "subject" in alert:
            kind, keys = "Unhealthy", [*keys, "metric", "subject"]
        labels = {"alertname": f"Farwatch{kind}"} | {k: v for k in keys if (v := alert.get(k))}
        for severity in ("warning", "critical")[: 1 + (alert["severity"] == "critical")]:
            yield {
                "labels": labels | {"severity": severity},
                "annotations": {
                    "summary": message.line(alert),
                    "event": alert["event"],
                    "value": str(alert["value"]),
                },
                "generatorURL": message.link(alert, self._page),
                "startsAt": now.isoformat(),
                "endsAt": (end if severity == alert["severity"] else now).isoformat(),
            }


class Apprise(Sender):
    def __init__(self, url: str, sink: Sink, config: Config) -> None:
        self._page, self._seconds = config.daemon.page_address(), sink.timeout / SECOND
        logging.getLogger("apprise").propagate = False  # it logs parts of addresses
        self._secrets = sorted(re.findall(r"[^:/?&=@#,]{4,}", url.partition("://")[2]), key=len)
        if (service := apprise.Apprise.instantiate(url)) is None:
            raise ConfigError("Apprise does not understand the url of an apprise sink")
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE  # escaping may lengthen the text
        self._service, self._apprise = service, apprise.Apprise(service)

    def send(self, alerts: Sequence[Alert], ended: Container[str] = ()) -> None:
        service, title = self._service, message.title(alerts)
        room = min(service.body_maxlen or math.inf, message.MOST_BYTES) * 0.85 - len(title)
        lines = min(service.body_max_line_count or math.inf, message.MOST_LINES + 1) - 1
        text = message.body(alerts, ended, self._page, max(int(room), 40), max(int(lines), 1))
        is_trouble = any(
            a["event"] not in message.ENDINGS and a["episode"] not in ended for a in alerts
        )
        kind = "failure" if is_trouble else "success"
        with self._apprise.notify(text, title, kind, "text", timeout=self._seconds) as result:
            if not result:
                said = [entry.message for entry in result.logs()] or [result.status.name.lower()]
                raise FarwatchError(f"{service.service_name}: {self._without_secrets(said[-1])}")

    def _without_secrets(self, text: str) -> str:
        for secret in reversed(self._secrets):
            text = text.replace(secret, "...").replace(unquote(secret), "...")
        return text[:300]
