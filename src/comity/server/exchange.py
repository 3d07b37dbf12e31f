"""A request's bytes in and its answer's bytes out, within limits on time and memory."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

from starlette.types import Receive, Send

from comity.server.options import MAX_BODY_BYTES, SMALL_BYTES
from comity.server.requests import Headers, Refusal

_PIECE_BYTES = 2**15


class Account:
    """What one caller has under way. Its bytes also count towards `parent`."""

    def __init__(self, limit: int, parent: "Account | None" = None) -> None:
        self._limit, self._parent, self._held = limit, parent, 0
        self.waiting, self.turn = 0, asyncio.Lock()

    def add(self, size: int) -> None:
        self._held += size
        if self._parent:
            self._parent.add(size)

    def check(self) -> None:
        if self._held > self._limit:
            raise Refusal(429, "Too many large requests are under way. Try again shortly.", "BUSY")
        if self._parent:
            self._parent.check()


class Clock:
    """Ends waits that are past their deadline. An `asyncio.timeout` for each would cost half as much as scoring."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self._deadlines: dict[Any, float] = {}

    async def wait(self, step: Awaitable[Any], started: float) -> Any:
        task: Any = asyncio.current_task()
        self._deadlines[task] = started + self.seconds
        try:
            return await step
        except asyncio.CancelledError:
            if task in self._deadlines:
                raise
            task.uncancel()
            raise Refusal(408, f"The body did not arrive within {self.seconds} seconds.", "TIMEOUT") from None
        finally:
            self._deadlines.pop(task, None)

    def tick(self) -> None:
        now = time.perf_counter()
        for task in [task for task, deadline in self._deadlines.items() if deadline < now]:
            del self._deadlines[task]
            task.cancel()


class Exchange:
    """One request and its answer. Call `release` at the end."""

    __slots__ = ("_account", "_announced", "_clock", "_held", "_receive", "_send", "body", "is_read", "started")

    def __init__(self, headers: Headers, receive: Receive, send: Send, clock: Clock) -> None:
        self._receive, self._send, self._clock = receive, send, clock
        self._announced = int(headers.get(b"content-length", -1))
        self._account: Account | None = None
        self.body: bytes | bytearray = b""
        self._held, self.is_read, self.started = 0, False, time.perf_counter()

    async def read_more(self, account: Account) -> None:
        """Add the next piece to `body`. What has come so far is charged to `account` in the meantime."""
        if self._announced <= MAX_BODY_BYTES:
            if len(self.body) > SMALL_BYTES:
                self.hold(account, len(self.body))
                account.check()
            message = await self._clock.wait(self._receive(), self.started)
            if message["type"] == "http.disconnect":
                raise Refusal(400, "The request was cut short.")
            if not self.body and len(message["body"]) == self._announced:
                self.body, self.is_read = message["body"], True
                return
            self.body = self.body or bytearray()
            self.body += message["body"]
            self.is_read = len(self.body) == self._announced or not message.get("more_body")
        if max(self._announced, len(self.body)) > MAX_BODY_BYTES:
            raise Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.", "BODY_TOO_LARGE")

    def hold(self, account: Account, size: int) -> None:
        """Charge `size` bytes in place of what was charged before."""
        self.release()
        self._account, self._held = account, size
        account.add(size)

    def release(self) -> None:
        if self._account:
            self._account.add(-self._held)
            self._account = None

    async def answer(self, status: int, body: bytes, content_type: bytes) -> None:
        self.body = b""
        headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        if len(body) <= _PIECE_BYTES:
            await self._send({"type": "http.response.body", "body": body})
            return
        # In pieces, because Granian would keep a whole answer for as long as its caller left it unread.
        started = time.perf_counter()
        with contextlib.suppress(Refusal):
            for start in range(0, len(body), _PIECE_BYTES):
                rest = start + _PIECE_BYTES
                piece = {"type": "http.response.body", "body": body[start:rest], "more_body": rest < len(body)}
                await self._clock.wait(self._send(piece), started)

    async def discard_rest(self) -> None:
        """Most clients read no answer until they have sent all, and would see a broken connection, not a refusal."""
        self.release()
        with contextlib.suppress(Refusal):
            while not self.is_read:
                self.is_read = not (await self._clock.wait(self._receive(), self.started)).get("more_body")
