"""Who may talk to the daemon."""

import hmac
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from farwatch.config.daemon import is_loopback
from farwatch.report import page

OPEN = ("/healthz", "/readyz", f"/{page.PLOTLY_PATH}")
UNFRAMED = {"Content-Security-Policy": "frame-ancestors 'none'"}
"""Another site must not lay its own buttons over the dashboard's."""


class Guard:
    def __init__(self, app: ASGIApp, token: Callable[[], str | None]) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], Headers(scope=scope))
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            status, problem = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
            if status == 401 and scope["path"] == "/":
                # A browser cannot send the token yet. The page holds no data, and asks for it.
                await HTMLResponse(page.dashboard(), status, headers | UNFRAMED)(
                    scope, receive, send
                )
            else:
                await JSONResponse({"error": problem}, status, headers)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host, token = headers.get("host", ""), self._token()
        origin = headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return 403, "requests from other web pages are refused"
        if token is None:
            # A page can point a name of its own at 127.0.0.1, but cannot change that name here.
            return (
                None
                if _names_loopback(host)
                else (403, "without a token, Host must be a loopback address")
            )
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_known = scheme.lower() == "bearer" and hmac.compare_digest(
            given.encode("latin-1"), token.encode()
        )
        return None if is_known or path in OPEN else (401, "send `Authorization: Bearer TOKEN`")


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
