"""What both APIs' handlers are given, and what they raise."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyjson5

from comity.server.options import MAX_JSON_DEPTH, MAX_JSON_VALUES

if TYPE_CHECKING:
    from comity.model.model import Model
    from comity.review.desk import Desk
    from comity.server.live import Served
    from comity.server.service import Service

Headers = Mapping[bytes, bytes]
Answer = tuple[int, bytes, bytes]
"""Status, body and content type."""
# The limit on values cannot see through JSON5's quotes and comments, so size stands in for it.
_MAX_JSON5_BYTES = 2**17
_IS_STRUCTURE = np.array([byte in b"[{,}]" for byte in range(256)])
_STEPS = np.array([(byte in b"[{") - (byte in b"}]") for byte in range(256)])


class Refusal(Exception):
    """A request that gets an error. Each API words it in its own format."""

    def __init__(
        self, status: int, message: str, kind: str = "INVALID_REQUEST", detail: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.kind, self.detail = status, message, kind, detail or {}


class NeedsTurn(Exception):
    """A small body asks for more work than the event loop can spare, so its handler starts again on a thread."""


@dataclass(slots=True)
class Question:
    """What a handler returns if it needs only a verdict, so that several requests' texts can be scored at once."""

    text: str
    answer: Callable[..., Any]
    """Takes the verdict, and its spans if it `wants_spans`."""
    wants_spans: bool = False
    language: tuple[str, ...] | None = None

    def finding(self, model: "Model") -> tuple[Any, ...]:
        """What `answer` takes."""
        if self.wants_spans:
            return model.check_with_spans(self.text, language=self.language)
        return (model.check(self.text, language=self.language),)

    def settle(self, model: "Model") -> Any:
        return self.answer(*self.finding(model))


@dataclass(slots=True)
class Call:
    """All that a handler may use."""

    body: bytes
    query: bytes
    headers: Headers
    served: "Served"
    service: "Service"
    is_on_loop: bool = False

    def leave_loop(self) -> None:
        """Call this before long work, and before anything that must not happen twice."""
        if self.is_on_loop:
            raise NeedsTurn

    def desk(self) -> "Desk":
        self.service.guard.check_origin(self.headers)
        if self.service.desk is None:
            raise Refusal(
                409, "Feedback is off, so nothing was stored. Start the server with --feedback FILE.", "FEEDBACK_OFF"
            )
        return self.service.desk


def check_shape(body: bytes) -> None:
    """Refuse JSON that would cost far more to parse than its size suggests."""
    containers = body.count(b"{") + body.count(b"[")
    if containers <= MAX_JSON_DEPTH and containers + body.count(b",") <= MAX_JSON_VALUES:
        return
    data = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside = data[~np.logical_xor.accumulate(data == ord('"'))]
    steps = _STEPS.take(outside[_IS_STRUCTURE[outside]][: 2 * MAX_JSON_VALUES + 1])
    if steps.cumsum().max(initial=0) > MAX_JSON_DEPTH:
        raise Refusal(400, f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
    if np.count_nonzero(steps >= 0) > MAX_JSON_VALUES:
        raise Refusal(400, f"The JSON has more than {MAX_JSON_VALUES:,} values.")


def decoded(body: bytes, *, json5: bool = False) -> Any:
    """The value of a body that has passed `check_shape`."""
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(body)
    try:
        text = body.decode("utf-8-sig")
        try:
            # Python's parser is slower, but takes the half of an emoji that is left when a client cuts a text short.
            return json.loads(text)
        except ValueError:
            if not json5 or len(body) > _MAX_JSON5_BYTES:
                raise
            return pyjson5.decode(text, maxdepth=MAX_JSON_DEPTH)
    except (ValueError, pyjson5.Json5Exception):
        raise Refusal(400, "The body is not valid JSON in UTF-8.") from None


def encoded(answer: Any) -> bytes:
    try:
        return msgspec.json.encode(answer)
    except UnicodeEncodeError:  # half an emoji, which only an escape can carry
        return json.dumps(answer, default=msgspec.structs.asdict).encode()
