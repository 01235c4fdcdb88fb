"""Talking to a running daemon, at the address in its config."""

import hashlib
import re
import ssl
from pathlib import Path
from typing import Any

import requests

from farwatch.config.daemon import split_address
from farwatch.daemon.address import settings
from farwatch.errors import FarwatchError


class NoAnswerError(FarwatchError):
    pass


def call(config: Path, method: str, path: str, body: Any = None) -> Any:
    daemon = settings(config)
    host, port = split_address(daemon.listen.reveal())
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"{'https' if daemon.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    with requests.Session() as session:
        session.trust_env = False
        if daemon.token:
            session.headers["Authorization"] = f"Bearer {daemon.token.reveal()}"
        if daemon.tls:
            session.mount("https://", _Pinned(config.parent / daemon.tls.certificate))
        try:
            reply = session.request(
                method, f"{address}/api/v1/{path}", json=body, timeout=(5, 600), verify=False
            )
            answer = reply.json()
        except (requests.RequestException, ValueError) as error:
            raise NoAnswerError(
                f"no daemon answers at {address} ({type(error).__name__})"
            ) from None
    if not reply.ok:
        raise FarwatchError(answer.get("error", f"the daemon answered {reply.status_code}"))
    return answer


class _Pinned(requests.adapters.HTTPAdapter):
    """Trusts just the daemon's own certificate, which need not name its loopback address."""

    def __init__(self, certificate: Path) -> None:
        try:
            first = re.findall(
                r"-----BEGIN CERT.*?END CERTIFICATE-----", certificate.read_text(), re.S
            )[0]
        except OSError, IndexError:
            raise FarwatchError(f"{certificate}: there is no certificate to read") from None
        self._fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(first)).hexdigest()
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, assert_fingerprint=self._fingerprint)
