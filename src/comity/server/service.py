"""The path of a request: check the caller, read within limits, do the work in the right place, answer."""

import asyncio
import logging
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from starlette.types import Receive, Scope, Send

from comity.compiled.garbage import collector_paused
from comity.errors import DataError
from comity.model.model import Model
from comity.model.rules import Hint
from comity.model.verdict import Verdict
from comity.review.desk import Desk
from comity.review.intake import Intake
from comity.server import multipart, native, perspective
from comity.server.exchange import Account, Clock, Exchange
from comity.server.guard import Guard
from comity.server.live import LiveModel
from comity.server.metrics import Metrics
from comity.server.options import MAX_ANSWER_BYTES, MAX_HELD_BYTES, MAX_WAITING, SMALL_BYTES, ServerOptions
from comity.server.requests import Answer, Call, Headers, NeedsTurn, Question, Refusal, encoded
from comity.server.retraining import Retraining

_JSON = b"application/json"
_TICK_SECONDS = 1.0
_MAX_LINGERING = 8
"""Refused uploads that are heard out at a time. Others are cut off."""
_LEAST_GROUP = 3
"""Fewer texts are quicker to score one by one."""
_FULL_GROUP = 32
# Room for a first part whose id is a whole comment, escaped, as HELM's are.
_MAX_BYTES_BEFORE_KEY = 2**17
_log = logging.getLogger(__name__)


class Route(NamedTuple):
    """A route needs a review key unless it says otherwise. One that `waits` for the disk gets a thread."""

    name: str
    handle: Callable[[Call], Any]
    problem: Callable[[Refusal], tuple[int, dict[str, Any]]] = native.problem
    takes_api_key: bool = False
    waits: bool = True


CHECK = Route("check", native.check, takes_api_key=True, waits=False)
FEEDBACK = Route("feedback", native.feedback, takes_api_key=True)
UNDO = Route("undo", native.undo, takes_api_key=True)
ANALYZE = Route("analyze", perspective.analyze, perspective.problem, takes_api_key=True, waits=False)
SUGGEST = Route("suggestscore", perspective.suggest, perspective.problem, takes_api_key=True)


class Service:
    def __init__(self, settings: ServerOptions) -> None:
        self.settings, self.guard, self.metrics = settings, Guard(settings), Metrics()
        self.live = LiveModel(settings, lambda result: self.metrics.reloads.labels(result).inc())
        self.retraining = Retraining(settings, self.live)
        self.desk = Desk(settings.feedback, settings.scratch) if settings.feedback else None
        self.corrections = self.desk.corrections if self.desk else None
        self.intake = None
        if self.desk and settings.review_keys:
            self.intake = Intake(self.desk.queue, settings.review_limit, settings.review_days)
        self.batch = Route("batch", self._batch, perspective.problem, takes_api_key=True, waits=False)
        # Small requests are answered on the event loop, where they cost less than a hop to a thread.
        self._large, self._writing, self._tidying = ThreadPoolExecutor(1), ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self._clock, everyone = Clock(settings.timeout), Account(MAX_HELD_BYTES)
        self._accounts = [Account(MAX_HELD_BYTES // 2, everyone) for _ in settings.keys or [None]]
        self._reviewers, self._strangers = Account(MAX_HELD_BYTES // 2, everyone), Account(MAX_HELD_BYTES // 8)
        self._lingering = asyncio.Semaphore(_MAX_LINGERING)
        self._groups: dict[tuple[Model, Hint], list[tuple[Route, Question, asyncio.Future[Any]]]] = defaultdict(list)

    async def serve(self, route: Route, scope: Scope, receive: Receive, send: Send) -> None:
        query, headers = scope["query_string"], dict(scope["headers"])
        exchange = Exchange(headers, receive, send, self._clock)
        try:
            try:
                self.guard.check_host(headers)
                if not route.takes_api_key:
                    self.guard.check_reviewer(headers)
                    account = self._reviewers
                elif route is self.batch:
                    account = self._accounts[await self._batch_caller(exchange, query, headers)]
                else:
                    account = self._accounts[self.guard.caller(query, headers)]
                while not exchange.is_read:
                    await exchange.read_more(account)
                exchange.body = bytes(exchange.body)
                call = Call(exchange.body, query, headers, self.live.served, self)
                is_small = len(call.body) <= SMALL_BYTES and not call.served.is_slow
                answer = await self._at_once(route, call) if is_small else None
                answer = answer or await self._in_turn(route, call, exchange, account)
            except Refusal as refusal:
                answer = self._refuse(route, refusal)
            self.metrics.answered(route.name, answer[0], time.perf_counter() - exchange.started)
            await exchange.answer(*answer)
            if not (exchange.is_read or self._lingering.locked()):
                async with self._lingering:
                    await exchange.discard_rest()
        finally:
            exchange.release()

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._clock.tick()
            self.metrics.flush()

    async def watch_model(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await asyncio.to_thread(self.live.refresh)

    async def keep_desk(self) -> None:
        while self.desk:
            await asyncio.sleep(_TICK_SECONDS)
            await asyncio.get_running_loop().run_in_executor(self._tidying, self._tidy, self.desk)

    def ruling(self, model: Model, text: str | None, verdict: Verdict) -> Verdict | None:
        """What moderators have put in the place of a verdict, if anything."""
        assert self.corrections is not None
        if ruling := self.corrections.verdict(text, verdict, model.decision):
            self.metrics.corrected.inc()
        return ruling

    def close(self) -> None:
        for pool in (self._large, self._writing, self._tidying):
            pool.shutdown()
        if self.desk:
            self._tidy(self.desk, is_last=True)
            self.desk.close()

    def _tidy(self, desk: Desk, is_last: bool = False) -> None:
        try:
            desk.tidy(self.live.served.model if self.intake else None)
            if self.intake:
                self.metrics.unqueued.inc(self.intake.flush(everything=is_last))
        except Exception as error:  # the next round may do better
            _log_failure(error, "the queue")

    async def _batch_caller(self, exchange: Exchange, query: bytes, headers: Headers) -> int:
        """Google's clients put their key in each part alone, so read as far as the first part's, and no further."""
        try:
            return self.guard.caller(query, headers)
        except Refusal:
            while (inner := multipart.first_query(exchange.body)) is None:
                if exchange.is_read or len(exchange.body) > _MAX_BYTES_BEFORE_KEY:
                    raise
                await exchange.read_more(self._strangers)
        return self.guard.caller(inner + b"&" + query, headers)

    async def _at_once(self, route: Route, call: Call) -> Answer | None:
        """The answer to a small request, or None if it needs a turn after all."""
        loop = asyncio.get_running_loop()
        if route.waits:
            return await loop.run_in_executor(self._writing, self._respond, route, call)
        call.is_on_loop = True
        step = self._begin(route, call)
        call.is_on_loop = False
        if type(step) is not Question:
            return step
        if not step.wants_spans:
            return self._attempt(route, step.settle, call.served.model)
        if not self._groups:
            loop.call_soon(self._gather, 0)
        self._groups[call.served.model, step.language].append((route, step, future := loop.create_future()))
        return await future

    def _gather(self, before: int) -> None:
        """Spans are cheaper to find together. The loop goes round while more arrive, and never idles for them."""
        if before < (count := sum(map(len, self._groups.values()))) < _FULL_GROUP:
            asyncio.get_running_loop().call_soon(self._gather, count)
            return
        groups, self._groups = self._groups, defaultdict(list)
        for (model, _), group in groups.items():
            try:
                findings = _findings(model, [question for _, question, _ in group])
            except Exception:  # each tries again alone, so that only the one at fault fails
                findings = [()] * len(group)
            for (route, question, future), finding in zip(group, findings, strict=True):
                if not future.cancelled():
                    future.set_result(self._attempt(route, question.answer, *finding) if finding else None)

    async def _in_turn(self, route: Route, call: Call, exchange: Exchange, account: Account) -> Answer:
        if account.waiting >= MAX_WAITING:
            raise Refusal(429, "Too many large requests are waiting. Try again shortly.", "BUSY")
        exchange.hold(account, len(call.body))
        account.waiting += 1
        try:
            # One request of each key is with the thread at a time, so keys take turns.
            async with account.turn:
                account.check()
                answer = await asyncio.get_running_loop().run_in_executor(self._large, self._at_length, route, call)
        finally:
            account.waiting -= 1
            call.body = b""
        exchange.hold(account, len(answer[1]))
        return answer

    def _at_length(self, route: Route, call: Call) -> Answer:
        """The collector would stop every request to walk through spans that are about to be dropped."""
        with collector_paused():
            return self._respond(route, call)

    def _begin(self, route: Route, call: Call) -> Any:
        if self.corrections is not None:
            self.corrections.listen()
        return self._attempt(route, route.handle, call)

    def _respond(self, route: Route, call: Call) -> Answer:
        step = self._begin(route, call)
        return self._attempt(route, step.settle, call.served.model) if type(step) is Question else step

    def _attempt(self, route: Route, step: Callable[..., Any], *arguments: Any) -> Any:
        """An Answer, a Question, or None if the step needs a turn."""
        try:
            result = step(*arguments)
            return (200, encoded(result), _JSON) if type(result) is dict else result
        except NeedsTurn:
            return None
        except Refusal as refusal:
            return self._refuse(route, refusal)
        except Exception as error:
            _log_failure(error, route.name)
            if isinstance(error, DataError):
                message = "The feedback file could not be used, so nothing was stored. Try again."
                return self._refuse(route, Refusal(503, message, "STORAGE_FAILED"))
            return self._refuse(route, Refusal(500, "The server failed on this request.", "INTERNAL"))

    def _refuse(self, route: Route, refusal: Refusal) -> Answer:
        self.metrics.refusals.labels(route.name, refusal.kind).inc()
        status, problem = route.problem(refusal)
        return status, encoded(problem), _JSON

    def _batch(self, call: Call) -> Answer:
        call.leave_loop()
        answers, size = [], 0
        for part in multipart.split(call.headers.get(b"content-type", b""), call.body):
            try:
                route = self._route_of(part, call, size)
            except Refusal as refusal:
                status, body, _ = self._refuse(self.batch, refusal)
            else:
                status, body, _ = self._respond(route, replace(call, body=part.body))
            answers.append((part, status, body))
            size += len(body)
        return 200, *multipart.join(answers)

    def _route_of(self, part: multipart.Part, call: Call, answered_bytes: int) -> Route:
        path, _, query = part.target.partition(b"?")
        self.guard.caller(query + b"&" + call.query, call.headers)
        route = {b"comments:analyze": ANALYZE, b"comments:suggestscore": SUGGEST}.get(
            path.replace(b"%3A", b":").rpartition(b"/")[2]
        )
        if route is None or part.method != b"POST":
            raise Refusal(404, "A batch can hold only POST requests to comments:analyze and comments:suggestscore.")
        if answered_bytes > MAX_ANSWER_BYTES:
            message = f"The batch's answer has passed {MAX_ANSWER_BYTES:,} bytes. Send this part in another batch."
            raise Refusal(413, message, "ANSWER_TOO_LARGE")
        return route


def _log_failure(error: Exception, place: str) -> None:
    if isinstance(error, DataError):
        _log.error("%s", error)
    else:  # without the message, which could quote a comment
        _log.error("%s in %s:\n%s", type(error).__name__, place, "".join(traceback.format_tb(error.__traceback__)))


def _findings(model: Model, questions: list[Question]) -> list[tuple[Any, ...]]:
    """A verdict and its spans for each of some questions with one hint."""
    if len(questions) < _LEAST_GROUP:
        return [each.finding(model) for each in questions]
    texts, hint = [each.text for each in questions], questions[0].language
    verdicts = model.check_many(texts, threads=1, spans=True, language=hint)
    return list(zip(verdicts, verdicts.spans or (), strict=True))
