"""An HTTP connection that does not wait for ever. uvicorn times only the pause after a reply."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

FIRST_REQUEST_SECONDS = 15


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(FIRST_REQUEST_SECONDS, self._check, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _check(self, idle_after: object) -> None:
        """Closes it if no request has begun since the last look, and none was in hand then."""
        if self.cycle is idle_after:
            self.transport.abort()
        else:
            idle_after = self.cycle if self.cycle.response_complete else None
            self._timer = self.loop.call_later(self.timeout_keep_alive, self._check, idle_after)
