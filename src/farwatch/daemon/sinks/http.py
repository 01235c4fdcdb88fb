"""Calls to a URL, each with one deadline. No error shows the URL, which may be secret."""

import socket
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from farwatch.config.daemon import is_loopback
from farwatch.daemon import tls
from farwatch.errors import ConfigError, FarwatchError

LONGEST_RETRY_SECONDS = 3600


class AnswerError(FarwatchError):
    def __init__(self, status: int, retry_after: str | None) -> None:
        super().__init__(f"it answered {status}")
        self.status, self.wait = status, 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            seconds = urllib3.Retry().parse_retry_after(retry_after or "0")
            self.wait = min(seconds, LONGEST_RETRY_SECONDS)


class Endpoint:
    def __init__(self, url: str, what: str, seconds: float, ca: Path | None = None) -> None:
        try:
            address = urlsplit(url)
        except ValueError:
            address = urlsplit("")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ConfigError(f"{what} must start with http:// or https://")
        self._url, self._seconds, self._ca = url, seconds, ca
        self.session = requests.Session()
        self.session.trust_env = not is_loopback(address.hostname)  # no proxy can reach that
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, _Adapter(ca))

    def call(self, method: str, body: Any = None) -> None:
        """The reply's body is never read."""
        options: Any = {"timeout": urllib3.Timeout(total=self._seconds), "stream": True}
        options |= {"allow_redirects": method == "GET", "verify": str(self._ca or "") or True}
        try:
            with self.session.request(method, self._url, json=body, **options) as reply:
                status, retry_after = reply.status_code, reply.headers.get("Retry-After")
        except requests.exceptions.SSLError:
            raise FarwatchError("TLS has failed. A private CA must be named in `ca`") from None
        except (requests.RequestException, ValueError) as error:
            raise FarwatchError(f"no answer ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise AnswerError(status, retry_after)


class _Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, ca: Path | None) -> None:
        self._trust = {"ssl_context": tls.context_for(ca)} if ca else {}
        super().__init__()

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, settings = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**settings, **self._trust}

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _with_deadline(type(pool).ConnectionCls)
        return pool


@cache
def _with_deadline(connection: type) -> type:
    """urllib3 times each read by itself, so a reply that drips would never time out."""

    class Connection(connection):  # type: ignore[misc]
        def getresponse(self) -> Any:
            timer = threading.Timer(self.timeout, _cut, [self.sock])
            timer.daemon = True
            timer.start()
            try:
                return super().getresponse()
            finally:
                timer.cancel()

    return Connection


def _cut(link: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(link, socket.SHUT_RDWR)
