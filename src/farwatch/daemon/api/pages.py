"""The dashboard's routes. What they answer is for the page alone, and may change with it."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pydantic_core
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from farwatch.core.specs import NEVER, SECOND
from farwatch.daemon.api import dashboard
from farwatch.daemon.api.guard import UNFRAMED
from farwatch.daemon.api.views import Status
from farwatch.daemon.worker import Worker
from farwatch.errors import InputError
from farwatch.report import page


class Pages:
    def __init__(self, worker: Worker, status: Status) -> None:
        self._worker, self._status = worker, status
        # One chart at a time, so that viewers cannot crowd out the samples.
        self._reader = ThreadPoolExecutor(1)
        handlers = {
            "/": self._page,
            f"/{page.PLOTLY_PATH}": self._plotly,
            "/view/summary": self._summary,
            "/view/stream": self._stream,
            "/view/tradeoff": self._tradeoff,
        }
        self.routes = [Route(*route, include_in_schema=False) for route in handlers.items()]

    async def _page(self, _: Request) -> Response:
        return HTMLResponse(page.dashboard(), headers=UNFRAMED)

    async def _plotly(self, _: Request) -> Response:
        headers = {"Cache-Control": "max-age=86400"}
        return Response(page.plotly(), media_type="text/javascript", headers=headers)

    async def _read(self, view: Callable[..., Any], *arguments: object) -> Any:
        return await self.in_background(partial(view, self._worker.config, *arguments))

    async def in_background[Result](self, recount: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._reader.submit(recount))

    async def _summary(self, request: Request) -> Response:
        name = request.query_params.get("page", "")
        return _json(
            await self._worker.answer(lambda p: dashboard.summary(p, self._status(p), name))
        )

    async def _stream(self, request: Request) -> Response:
        key = request.query_params.get("monitor", ""), request.query_params.get("unit")
        span, end = _ticks(request, "span"), _ticks(request, "end")
        detail, interval = await self._worker.answer(
            lambda state: dashboard.stream_figures(state, *key)
        )
        return _json(
            detail | {"series": await self._read(dashboard.series, key, interval, span, end)}
        )

    async def _tradeoff(self, request: Request) -> Response:
        return _json(await self._read(dashboard.tradeoff, request.query_params.get("monitor", "")))


def _json(view: object) -> Response:
    text = pydantic_core.to_json(view, inf_nan_mode="null")
    return Response(text, media_type="application/json", headers={"Cache-Control": "no-store"})


def _ticks(request: Request, name: str) -> int | None:
    """From seconds, or sample numbers."""
    try:
        written = request.query_params.get(name)
        return (
            None if written is None else min(max(math.ceil(float(written) * SECOND), -NEVER), NEVER)
        )
    except ValueError, OverflowError:
        raise InputError(f"`{name}` must be a number") from None
