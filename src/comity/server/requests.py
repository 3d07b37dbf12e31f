"""What both APIs do with a request before the work: limits, JSON, keys and origin."""

import contextlib
import hashlib
import hmac
import ipaddress
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

import msgspec
import numpy as np

from comity.review.store import FeedbackStore
from comity.server.live import Served
from comity.server.options import MAX_JSON_DEPTH, ServerOptions

_ESCAPE = re.compile(rb"\\.", re.DOTALL)


class Refusal(Exception):
    """A request that gets an error. Each API words it in its own format."""

    def __init__(
        self, status: int, message: str, kind: str = "INVALID_REQUEST", detail: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.kind, self.detail = status, message, kind, detail or {}


class Call(NamedTuple):
    """All that a handler may use."""

    body: bytes
    query: str
    headers: Mapping[str, str]
    served: Served
    guard: "Guard"
    store: FeedbackStore | None

    def json(self) -> Any:
        body = self.body
        if body.count(b"{") + body.count(b"[") > MAX_JSON_DEPTH and _depth(body) > MAX_JSON_DEPTH:
            raise Refusal(400, f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            return msgspec.json.decode(body)
        try:
            # Python's parser is slower, but takes the half of an emoji that is left when a client cuts a text short.
            return json.loads(body.decode("utf-8-sig"))
        except ValueError:
            raise Refusal(400, "The body is not valid JSON in UTF-8.") from None

    def feedback_store(self) -> FeedbackStore:
        self.guard.check_origin(self.headers)
        if self.store is None:
            raise Refusal(
                409, "Feedback is off, so nothing was stored. Start the server with --feedback FILE.", "FEEDBACK_OFF"
            )
        return self.store


def _depth(body: bytes) -> int:
    data = np.frombuffer(_ESCAPE.sub(b"", body), np.uint8)
    outside = data[~np.logical_xor.accumulate(data == ord('"'))] | 0x20  # square brackets become curly
    brackets = outside[(outside == ord("{")) | (outside == ord("}"))]
    return int(np.where(brackets == ord("{"), 1, -1).cumsum().max(initial=0))


class Guard:
    def __init__(self, settings: ServerOptions) -> None:
        self._keys = list(_digests(settings.keys))
        self._public_host = urlsplit(settings.public_url or "").netloc

    def check_key(self, query: str, headers: Mapping[str, str]) -> None:
        """With no keys configured any is accepted, since Perspective's clients always send one."""
        if not self._keys:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [
            *parse_qs(query).get("key", [])[:1],
            headers.get("x-goog-api-key"),
            token if scheme.lower() == "bearer" else None,
        ]
        if not any(offered):
            raise Refusal(401, "The request is missing a valid API key.", "API_KEY_MISSING")
        # Digests have one length and every pair is compared, so timing tells nothing about any key.
        if not sum(
            hmac.compare_digest(digest, key) for digest in _digests(filter(None, offered)) for key in self._keys
        ):
            raise Refusal(401, "API key not valid. Please pass a valid API key.", "API_KEY_INVALID")

    def check_origin(self, headers: Mapping[str, str]) -> None:
        """Browsers name the site that a POST comes from. Other clients send no Origin."""
        if "origin" not in headers:
            return
        site = headers["origin"].partition("://")[2]
        # A site can point its own name at this machine, so a matching Host counts only if it is no such name.
        if not site or not (site == self._public_host or (site == headers.get("host") and _is_local_name(site))):
            raise Refusal(403, "A page on another site cannot post feedback.", "CROSS_SITE")


def _digests(keys: Iterable[str]) -> Iterable[bytes]:
    return (hashlib.sha256(key.encode(errors="replace")).digest() for key in keys)


def _is_local_name(site: str) -> bool:
    try:
        name = urlsplit(f"//{site}").hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
