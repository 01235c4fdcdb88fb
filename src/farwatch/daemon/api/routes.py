"""The HTTP API. Each route's docstring is its entry in the OpenAPI document."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import batched
from typing import Any

import pydantic_core
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.schemas import SchemaGenerator
from starlette.types import ASGIApp

from farwatch.core.specs import NEVER
from farwatch.daemon import past
from farwatch.daemon.api import metrics, views
from farwatch.daemon.api.batcher import RequestBatcher
from farwatch.daemon.api.bodies import Bodies
from farwatch.daemon.api.guard import Guard
from farwatch.daemon.api.pages import Pages
from farwatch.daemon.errors import UnavailableError
from farwatch.daemon.fault_file import FaultFile
from farwatch.daemon.ingest import sifting
from farwatch.daemon.state import DaemonState
from farwatch.daemon.worker import MAX_WAITING, Change, Worker
from farwatch.errors import FarwatchError, InputError, StoredDataError, suggest

MAX_BODY_BYTES = 32 << 20
MAX_KEY = 256
_OFFSET = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d$)")


def _json(document: object) -> Response:
    return Response(pydantic_core.to_json(document), media_type="application/json")


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, MemoryError):
        error = UnavailableError("the daemon has run out of memory")
    status = getattr(error, "status", None) or getattr(error, "status_code", 400)
    status = 500 if isinstance(error, StoredDataError) else status
    headers = {"Retry-After": "1"} if status in (429, 503) else {}
    headers |= {"Connection": "close"} if status == 408 else {}
    problem = sifting.describe(getattr(error, "detail", error))
    return JSONResponse({"error": problem}, status, headers)


def _retry(source: str, entries: Sequence[int], state: DaemonState) -> tuple[None, list[str]]:
    stored, intake = state.store.sources, state.intake
    return None, [unit for seq in entries for unit in sifting.retry(source, seq, stored, intake)]


class Api:
    def __init__(self, worker: Worker, status: views.Status, fault_file: FaultFile) -> None:
        self._worker, self._status, self._fault_file = worker, status, fault_file
        self._batcher, self._bodies = RequestBatcher(worker), Bodies()
        self._pages = Pages(worker, status)
        self._routes = [
            Route("/api/v1/samples", self.post_samples, methods=["POST"]),
            Route("/api/v1/faults", self.list_faults),
            Route("/api/v1/faults/{id:path}", self.put_fault, methods=["PUT"]),
            Route("/api/v1/faults/{id:path}", self.delete_fault, methods=["DELETE"]),
            Route("/api/v1/fault-file/accept", self.accept_fault_file, methods=["POST"]),
            Route("/api/v1/units/{unit:path}/retire", self.retire_unit, methods=["POST"]),
            Route("/api/v1/units/{unit:path}", self.remove_unit, methods=["DELETE"]),
            Route("/api/v1/sources/{name:path}/set-aside", self.list_set_aside),
            Route("/api/v1/sources/{name:path}/retry", self.retry_set_aside, methods=["POST"]),
            Route("/api/v1/settle", self.settle, methods=["POST"]),
            Route("/api/v1/report", self.report),
            Route("/api/v1/alerts", self.alerts),
            Route("/api/v1/audit", self.audit),
            Route("/api/v1/status", self.status),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
            Route("/openapi.json", self.openapi, include_in_schema=False),
            *self._pages.routes,
        ]

    def app(self, token: Callable[[], str | None]) -> ASGIApp:
        handlers = dict.fromkeys(
            (FarwatchError, StoredDataError, HTTPException, ClientDisconnect, MemoryError), _refuse
        )
        routes = [
            _strict(route) if route.path.startswith("/api/") else route for route in self._routes
        ]
        return Guard(Starlette(routes=routes, exception_handlers=handlers), token)

    async def _with_body(
        self, request: Request, job: Callable[[bytes], Future[Any]], most: int = 1 << 16
    ) -> Response:
        async with self._bodies.held(request, most) as body:
            return _json(await asyncio.wrap_future(job(body)))

    async def _changed(self, change: Change) -> Response:
        return _json(await asyncio.wrap_future(self._worker.change(change)))

    async def post_samples(self, request: Request) -> Response:
        """
        summary: Adds rows that have the log's columns.
        parameters:
          - {name: Idempotency-Key, in: header, schema: {type: string}}
        requestBody:
          required: true
          content: {application/json: {}, application/x-ndjson: {}, text/csv: {}}
        responses:
          "200": {description: The rows are on disk and in the report.}
          "400": {description: "A row cannot be read, and none was stored."}
          "408": {description: The body has stalled.}
          "409": {description: A row is older than the retention or may be no retry.}
          "413": {description: The body is too large or makes too many streams.}
          "422": {description: The key came before with another body.}
          "429": {description: Too much work is waiting. Try again.}
          "503": {description: The store cannot be written. Try again.}
        """
        key = request.headers.get("idempotency-key") or None
        if len(key or "") > MAX_KEY:
            raise InputError(f"an Idempotency-Key may have {MAX_KEY} characters")
        return await self._with_body(
            request,
            lambda body: self._batcher.post(body, key),
            MAX_BODY_BYTES,
        )

    async def put_fault(self, request: Request) -> Response:
        """
        summary: Adds or corrects a fault window, and recounts.
        parameters:
          - {name: id, in: path, required: true, schema: {type: string}}
        requestBody:
          required: true
          content:
            application/json:
              schema:
                type: object
                required: [fault, start]
                properties: {fault: {}, start: {}, end: {}, unit: {}}
        responses:
          "200": {description: The window as it now stands.}
          "409": {description: The change is older than the retention.}
        """
        id_, by = _fault_id(request), _client(request)
        return await self._with_body(
            request, lambda body: self._worker.change(lambda p: p.truth.put(id_, _parse(body), by))
        )

    async def delete_fault(self, request: Request) -> Response:
        """
        summary: Withdraws a fault window, and recounts.
        parameters:
          - {name: id, in: path, required: true, schema: {type: string}}
        responses:
          "200": {description: The window that was withdrawn.}
          "404": {description: There is no such window.}
          "409": {description: The change is older than the retention.}
        """
        id_, by = _fault_id(request), _client(request)
        return await self._changed(lambda state: state.truth.delete(id_, by))

    async def accept_fault_file(self, _: Request) -> Response:
        """
        summary: Takes the fault file as it is, although it has lost most of its windows.
        responses:
          "200": {description: What is still wrong with the file.}
        """
        reading = self._fault_file.start_reading(accepts_loss=True)
        await asyncio.wrap_future(reading)
        self._fault_file.read(reading)
        return _json({"problem": self._fault_file.problem})

    async def retire_unit(self, request: Request) -> Response:
        """
        summary: Retires a unit. Its totals stay in the report, and a new row brings it back.
        parameters:
          - {name: unit, in: path, required: true, schema: {type: string}}
        responses:
          "200": {description: It has retired.}
          "404": {description: There is no such unit.}
        """
        name, by = request.path_params["unit"], _client(request)
        return await self._changed(lambda state: state.retire_unit(name, by))

    async def remove_unit(self, request: Request) -> Response:
        """
        summary: Takes a unit out, with its samples and its totals.
        parameters:
          - {name: unit, in: path, required: true, schema: {type: string}}
        responses:
          "200": {description: It is gone.}
          "404": {description: There is no such unit.}
        """
        name, by = request.path_params["unit"], _client(request)
        return await self._changed(lambda state: state.remove_unit(name, by))

    async def list_set_aside(self, request: Request) -> Response:
        """
        summary: The lines that a source could not read, each group with its header.
        parameters:
          - {name: name, in: path, required: true, schema: {type: string}}
        responses:
          "200": {description: "A list of problem, head and lines."}
          "404": {description: There is no such source.}
        """
        _, kept = await self._set_aside(request)
        entries = await self._worker.answer(lambda s: list(map(s.store.sources.entry, kept)))
        return _json(
            [
                {"problem": e.problem}
                | {key: getattr(e, key).decode(errors="replace") for key in ("head", "lines")}
                for e in filter(None, entries)
            ]
        )

    async def retry_set_aside(self, request: Request) -> Response:
        """
        summary: Reads the lines that a source set aside again, under today's config.
        parameters:
          - {name: name, in: path, required: true, schema: {type: string}}
        responses:
          "200": {description: How many are still set aside.}
          "404": {description: There is no such source.}
        """
        name, kept = await self._set_aside(request)
        for some in batched(kept, 100, strict=False):
            await self._changed(partial(_retry, name, some))
        left = await self._worker.answer(lambda state: state.store.sources.count_set_aside(name))
        return _json({"set_aside": left})

    async def _set_aside(self, request: Request) -> tuple[str, list[int]]:
        name, known = request.path_params["name"], [s.title for s in self._worker.config.sources]
        if name not in known:
            raise HTTPException(404, f"there is no source {name!r}. {suggest(name, known)}")
        return name, await self._worker.answer(lambda state: state.store.sources.kept(name))

    async def settle(self, request: Request) -> Response:
        """
        summary: Says that the ground truth is complete up to a time.
        requestBody:
          required: true
          content:
            application/json:
              schema: {type: object, required: [through], properties: {through: {}, unit: {}}}
        responses:
          "200": {description: The samples up to that time are counted.}
        """
        by = _client(request)
        return await self._with_body(
            request,
            lambda body: self._worker.change(lambda p: p.truth.settle_through(_parse(body), by)),
        )

    async def list_faults(self, _: Request) -> Response:
        """
        responses:
          "200": {description: Every fault window.}
        """
        return _json({"faults": await self._worker.answer(lambda state: state.faults.listed())})

    async def report(self, request: Request) -> Response:
        """
        parameters:
          - {name: limit, in: query, description: Most alerts., schema: {type: integer}}
          - {name: from, in: query, description: The start of a period., schema: {type: string}}
          - {name: to, in: query, description: Its end., schema: {type: string}}
          - {name: retired, in: query, description: "0 leaves them out.", schema: {type: integer}}
        responses:
          "200": {description: The document that replay gives.}
          "409": {description: The period is older than the retention.}
        """
        most = _number(request, "limit", views.PAGE, views.PAGE)
        # In a URL, the plus of an offset stands for a space.
        start, end = (
            _OFFSET.sub("+", request.query_params.get(k, "")) or None for k in ("from", "to")
        )
        if start or end:
            config = self._worker.config.within(start, end)
            return await self._pages.in_background(lambda: _json(past.report(config)[0]))
        with_retired = bool(_number(request, "retired", 1, 1))
        finish = await self._worker.answer(
            lambda state: views.draft_report(state, most, with_retired=with_retired)
        )
        return await asyncio.to_thread(lambda: _json(finish()))

    async def alerts(self, request: Request) -> Response:
        """
        parameters:
          - {name: before, in: query, schema: {type: integer}}
          - {name: limit, in: query, schema: {type: integer}}
        responses:
          "200": {description: "The newest events, and the address of the page before them."}
        """
        most, before = (
            max(_number(request, "limit", views.PAGE, views.PAGE), 1),
            _number(request, "before", NEVER, NEVER),
        )
        alerts, earlier = await self._worker.answer(
            lambda state: state.store.alerts.page(most, before)
        )
        return _json({"alerts": alerts, "next": earlier and f"/api/v1/alerts?before={earlier}"})

    async def audit(self, request: Request) -> Response:
        """
        parameters:
          - {name: before, in: query, description: A `seq`., schema: {type: integer}}
        responses:
          "200": {description: "The newest changes to ground truth, settings and units."}
        """
        before = _number(request, "before", NEVER, NEVER)
        entries = await self._worker.answer(
            lambda state: state.store.faults.audit(views.PAGE, before)
        )
        earlier = len(entries) == views.PAGE and f"/api/v1/audit?before={entries[0]['seq']}"
        return _json({"audit": entries, "next": earlier or None})

    async def status(self, _: Request) -> Response:
        """
        responses:
          "200": {description: "The alerts that are firing, and the store, sources and sinks."}
        """
        return _json(await self._worker.answer(self._status))

    async def metrics(self, _: Request) -> Response:
        """
        responses:
          "200": {description: Prometheus metrics.}
        """
        streams, status = await self._worker.answer(lambda p: (views.summaries(p), self._status(p)))
        text = await asyncio.to_thread(metrics.exposition, streams, status)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    async def healthz(self, _: Request) -> Response:
        """
        responses:
          "200": {description: The process is alive.}
        """
        return _json({"status": "alive"})

    async def readyz(self, _: Request) -> Response:
        """
        responses:
          "200": {description: It can take samples.}
          "503": {description: "The store cannot be written, or too much is waiting."}
        """
        if self._worker.problem:
            raise UnavailableError("the store cannot be written")
        if self._bodies.is_full or self._worker.waiting >= MAX_WAITING:
            raise UnavailableError("too many requests are waiting")
        return _json({"status": "ready"})

    async def openapi(self, _: Request) -> Response:
        document = {
            "openapi": "3.1.0",
            "info": {"title": "farwatch", "version": "1"},
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
            "security": [{}, {"token": []}],
        }
        return _json(SchemaGenerator(document).get_schema(list(self._routes)))


def _strict(route: Route) -> Route:
    """Refuses a query parameter that the route's docstring does not list."""
    known = set(re.findall(r"name: (\w+), in: query", route.endpoint.__doc__ or ""))

    async def endpoint(request: Request) -> Any:
        for name in request.query_params.keys() - known:
            raise InputError(
                f"unknown query parameter {name[:80]!r}. {suggest(name[:80], sorted(known))}"
            )
        return await route.endpoint(request)

    return Route(route.path, endpoint, methods=route.methods)


def _parse(body: bytes) -> object:
    try:
        return pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None


def _fault_id(request: Request) -> str:
    id_: str = request.path_params["id"]
    if not 0 < len(id_) <= MAX_KEY:
        raise InputError(f"a fault window's id has from 1 to {MAX_KEY} characters")
    return id_


def _client(request: Request) -> str:
    return f"api from {request.client.host}" if request.client else "api"


def _number(request: Request, name: str, default: int, most: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise InputError(f"`{name}` must be a whole number")
    return min(int(text), most)
