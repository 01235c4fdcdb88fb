"""Reading requests' bodies, with bounds on their size, their sum and their time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request

from farwatch.daemon.errors import BusyError, StalledError, TooLargeError

MAX_HELD_BYTES = 256 << 20
STALL_SECONDS = 10
SLOWEST_BYTES_PER_SECOND = 1000


class Bodies:
    def __init__(self) -> None:
        self._held = 0
        self._refused_at: int | None = None

    @property
    def is_full(self) -> bool:
        """Whether a request was refused for want of room, and no room has been made since."""
        return self._refused_at is not None and self._held >= self._refused_at

    @asynccontextmanager
    async def held(self, request: Request, most: int) -> AsyncIterator[bytes]:
        too_large = TooLargeError(f"the body is larger than {most:,} bytes. Send it in parts.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        body, now = bytearray(), asyncio.get_running_loop().time
        try:
            try:
                async with asyncio.timeout(STALL_SECONDS) as timeout:
                    async for piece in request.stream():
                        body += piece
                        self._held += len(piece)
                        if len(body) > most:
                            raise too_large
                        if self._held > MAX_HELD_BYTES:
                            self._refused_at = self._held - len(body)
                            raise BusyError(f"{MAX_HELD_BYTES >> 20} MB of requests are waiting")
                        # Each byte earns a little time, so that a trickle cannot go on for ever.
                        earned = (timeout.when() or 0) + len(piece) / SLOWEST_BYTES_PER_SECOND
                        timeout.reschedule(min(earned, now() + STALL_SECONDS))
            except TimeoutError:
                raise StalledError("the body has stalled, and was dropped") from None
            yield bytes(body)
        finally:
            self._held -= len(body)
            if not self.is_full:
                self._refused_at = None
