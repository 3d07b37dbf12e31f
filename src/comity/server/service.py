"""The path of a request: read within limits, check the key, do the work in the right place, answer."""

import asyncio
import json
import logging
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope

from comity.errors import DataError
from comity.review.store import FeedbackStore
from comity.server import multipart, native, perspective
from comity.server.live import LiveModel
from comity.server.metrics import Metrics
from comity.server.options import MAX_BODY_BYTES, MAX_WAITING, ServerOptions
from comity.server.requests import Call, Guard, Refusal

_SMALL_BODY = 4096
_RELOAD_SECONDS = 1.0
_log = logging.getLogger("uvicorn.error")


class Route(NamedTuple):
    name: str
    handle: Callable[[Call], Any]
    problem: Callable[[Refusal], tuple[int, dict[str, Any]]]
    writes: bool = False


CHECK = Route("check", native.check, native.problem)
FEEDBACK = Route("feedback", native.feedback, native.problem, writes=True)
ANALYZE = Route("analyze", perspective.analyze, perspective.problem)
SUGGEST = Route("suggestscore", perspective.suggest, perspective.problem, writes=True)


class Service:
    def __init__(self, settings: ServerOptions) -> None:
        self.live, self.guard, self.metrics = LiveModel(settings), Guard(settings), Metrics()
        self.store = FeedbackStore(settings.feedback) if settings.feedback else None
        self.batch = Route("batch", self._batch, perspective.problem, writes=True)
        # Small requests are answered on the event loop, where they cost less than a hop to a thread.
        self._large, self._writing = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
        self._waiting = 0

    async def answer(self, route: Route, scope: Scope, receive: Receive) -> Response:
        started = time.perf_counter()
        try:
            query = scope["query_string"].decode("latin-1")
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            if route is not self.batch:  # there, each part brings its own key
                self.guard.check_key(query, headers)
            call = Call(await _body(receive, headers), query, headers, self.live.served, self.guard, self.store)
            if len(call.body) > _SMALL_BODY or call.served.model.scorer.kind == "transformer":
                response = await self._in_turn(route, call)
            elif route.writes:
                response = await asyncio.get_running_loop().run_in_executor(self._writing, self._respond, route, call)
            else:
                response = self._respond(route, call)
        except Refusal as refusal:
            response = _json(*self._refuse(route, refusal))
        self.metrics.answered(route.name, response.status_code, time.perf_counter() - started)
        return response

    async def watch_model(self) -> None:
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            if (swapped := await asyncio.to_thread(self.live.refresh)) is not None:
                self.metrics.reloads.labels("swapped" if swapped else "rejected").inc()

    def close(self) -> None:
        self._large.shutdown()
        self._writing.shutdown()
        if self.store:
            self.store.close()

    async def _in_turn(self, route: Route, call: Call) -> Response:
        if self._waiting >= MAX_WAITING:
            raise Refusal(429, "Too many large requests are waiting. Try again shortly.", "BUSY")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._large, self._respond, route, call)
        finally:
            self._waiting -= 1

    def _respond(self, route: Route, call: Call) -> Response:
        status, answer = self._outcome(route, call)
        return answer if isinstance(answer, Response) else _json(status, answer)

    def _outcome(self, route: Route, call: Call) -> tuple[int, Any]:
        try:
            return 200, route.handle(call)
        except Refusal as refusal:
            return self._refuse(route, refusal)
        except DataError as error:
            _log.error("%s", error)
            return self._refuse(route, Refusal(503, "The feedback could not be stored. Try again.", "STORAGE_FAILED"))
        except Exception as error:
            # Without the message, which could quote the comment.
            _log.error(
                "%s in %s:\n%s", type(error).__name__, route.name, "".join(traceback.format_tb(error.__traceback__))
            )
            return self._refuse(route, Refusal(500, "The server failed on this request.", "INTERNAL"))

    def _refuse(self, route: Route, refusal: Refusal) -> tuple[int, dict[str, Any]]:
        self.metrics.refusals.labels(route.name, refusal.kind).inc()
        return route.problem(refusal)

    def _batch(self, call: Call) -> Response:
        def answer(part: multipart.Part) -> tuple[int, dict[str, Any]]:
            path, _, query = part.target.partition("?")
            route = {"comments:analyze": ANALYZE, "comments:suggestscore": SUGGEST}.get(
                path.replace("%3A", ":").rpartition("/")[2]
            )
            try:
                self.guard.check_key(f"{query}&{call.query}", call.headers)
                if route is None or part.method != "POST":
                    raise Refusal(
                        404, "A batch can hold only POST requests to comments:analyze and comments:suggestscore."
                    )
            except Refusal as refusal:
                return self._refuse(self.batch, refusal)
            return self._outcome(route, call._replace(body=part.body))

        parts = multipart.split(call.headers.get("content-type", ""), call.body)
        body, content_type = multipart.join((part, *answer(part)) for part in parts)
        return Response(body, media_type=content_type)


async def _body(receive: Receive, headers: dict[str, str]) -> bytes:
    chunks: list[bytes] = []
    size, goes_on = 0, True
    announced = int(headers.get("content-length") or 0)
    while max(size, announced) <= MAX_BODY_BYTES:
        if not goes_on:
            return b"".join(chunks)
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The request was cut short.")
        chunks.append(message["body"])
        size, goes_on = size + len(message["body"]), message.get("more_body", False)
    raise Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.", "BODY_TOO_LARGE")


def _json(status: int, answer: Any) -> Response:
    try:
        body = msgspec.json.encode(answer)
    except UnicodeEncodeError:  # half an emoji, which only an escape can carry
        body = json.dumps(answer).encode()
    return Response(body, status, media_type="application/json")
