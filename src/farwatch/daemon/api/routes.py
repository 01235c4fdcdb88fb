"""The HTTP API. Each route's docstring is its entry in the OpenAPI document."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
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
from farwatch.daemon.api import metrics, views
from farwatch.daemon.api.batcher import RequestBatcher
from farwatch.daemon.api.guard import Guard
from farwatch.daemon.api.pages import Pages
from farwatch.daemon.errors import BusyError, TooLargeError, UnavailableError
from farwatch.daemon.worker import Worker
from farwatch.errors import FarwatchError, InputError, StoredDataError

MAX_BODY_BYTES = 32 << 20
MAX_HELD_BYTES = 256 << 20
MAX_KEY = 256


def _json(document: object) -> Response:
    return Response(pydantic_core.to_json(document), media_type="application/json")


def _refuse(_: Request, error: Exception) -> Response:
    status = getattr(error, "status", None) or getattr(error, "status_code", 400)
    status = 500 if isinstance(error, StoredDataError) else status
    headers = {"Retry-After": "1"} if status in (429, 503) else {}
    problem = str(getattr(error, "detail", error)).encode(errors="replace").decode()
    return JSONResponse({"error": problem[:2000]}, status, headers)


class Api:
    def __init__(self, worker: Worker, status: views.Status) -> None:
        self._worker, self._status, self._held = worker, status, 0
        self._batcher = RequestBatcher(worker)
        self._routes = [
            Route("/api/v1/samples", self.post_samples, methods=["POST"]),
            Route("/api/v1/faults", self.list_faults),
            Route("/api/v1/faults/{id:path}", self.put_fault, methods=["PUT"]),
            Route("/api/v1/faults/{id:path}", self.delete_fault, methods=["DELETE"]),
            Route("/api/v1/settle", self.settle, methods=["POST"]),
            Route("/api/v1/report", self.report),
            Route("/api/v1/alerts", self.alerts),
            Route("/api/v1/audit", self.audit),
            Route("/api/v1/status", self.status),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
            Route("/openapi.json", self.openapi, include_in_schema=False),
            *Pages(worker, status).routes,
        ]

    def app(self, token: Callable[[], str | None]) -> ASGIApp:
        handlers = dict.fromkeys(
            (FarwatchError, StoredDataError, HTTPException, ClientDisconnect), _refuse
        )
        return Guard(Starlette(routes=self._routes, exception_handlers=handlers), token)

    async def _with_body(
        self, request: Request, job: Callable[[bytes], Future[Any]], most: int = 1 << 16
    ) -> Response:
        """Bounds the bytes of one request, and of all that are waiting."""
        too_large = TooLargeError(f"the body is larger than {most:,} bytes. Send it in parts.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        try:
            async for piece in request.stream():
                body += piece
                self._held += len(piece)
                if len(body) > most:
                    raise too_large
                if self._held > MAX_HELD_BYTES:
                    raise BusyError(f"{MAX_HELD_BYTES >> 20} MB of requests are already waiting")
            return _json(await asyncio.wrap_future(job(bytes(body))))
        finally:
            self._held -= len(body)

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
          "409": {description: A row is older than the retention.}
          "413": {description: The body is too large or makes too many streams.}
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
            request, lambda body: self._worker.change(lambda p: p.put_fault(id_, _parse(body), by))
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
        return _json(
            await asyncio.wrap_future(self._worker.change(lambda p: p.delete_fault(id_, by)))
        )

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
            request, lambda body: self._worker.change(lambda p: p.settle_through(_parse(body), by))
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
        responses:
          "200": {description: The document that replay gives.}
        """
        most = _number(request, "limit", views.PAGE, views.PAGE)
        return _json(await self._worker.answer(lambda state: views.report(state, most)))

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
          "200": {description: The newest changes to the ground truth.}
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
          "503": {description: The store cannot be written.}
        """
        if self._worker.problem:
            raise UnavailableError("the store cannot be written")
        return _json({"status": "ready"})

    async def openapi(self, _: Request) -> Response:
        document = {
            "openapi": "3.1.0",
            "info": {"title": "farwatch", "version": "1"},
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
            "security": [{}, {"token": []}],
        }
        return _json(SchemaGenerator(document).get_schema(list(self._routes)))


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
