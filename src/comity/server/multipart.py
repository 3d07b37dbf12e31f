"""Google's batch format: HTTP requests as the parts of a multipart/mixed body."""

import re
import secrets
from collections.abc import Iterable
from email.message import Message
from http import HTTPStatus
from typing import NamedTuple

from comity.server.options import MAX_BATCH
from comity.server.requests import Refusal

_MAX_LINE_BYTES = 4096
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_CONTENT_ID = re.compile(rb"^content-id:((?:.*)(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)


class Part(NamedTuple):
    content_id: bytes
    method: bytes
    target: bytes
    body: bytes


def first_query(start: bytes | bytearray) -> bytes | None:
    """The query string of the first request, if the start of a body reaches that far."""
    line = start.find(b"\nPOST ")
    if line < 0 or (end := start.find(b"\n", line + 1)) < 0:
        return None
    return _request_line(bytes(start[line:end]))[1].partition(b"?")[2]


def split(content_type: bytes, body: bytes) -> list[Part]:
    header = Message()
    header["content-type"] = content_type.decode("latin-1")
    boundary = header.get_boundary() if header.get_content_type() == "multipart/mixed" else None
    if not boundary:
        raise Refusal(400, "A batch must be multipart/mixed, with a boundary.")
    # The email package would parse this too, but at ten times the cost of scoring it.
    _, *sections = (b"\n" + body).split(b"\n--" + boundary.encode(errors="replace"), MAX_BATCH + 2)
    if len(sections) > MAX_BATCH + 1:
        raise Refusal(400, f"A batch can have at most {MAX_BATCH} requests.")
    if len(sections) < 2 or not sections.pop().startswith(b"--"):
        raise Refusal(400, "The batch is empty, or lacks its closing boundary.")
    return list(map(_part, sections))


def _part(section: bytes) -> Part:
    outer, inner, body = [*_BLANK_LINE.split(section, 2), b"", b""][:3]
    method, target = _request_line(inner)
    found = _CONTENT_ID.search(outer)
    # Unfolded, so that nothing in an id can start a header of its own in the answer.
    return Part(b" ".join(found[1].split()).strip(b"<>") if found else b"", method, target, body)


def _request_line(request: bytes) -> list[bytes]:
    """The method and the target."""
    return [*request[:_MAX_LINE_BYTES].split(maxsplit=2), b"", b""][:2]


def join(answers: Iterable[tuple[Part, int, bytes]]) -> tuple[bytes, bytes]:
    """The body of the response, and its content type."""
    boundary, sections = f"batch_{secrets.token_hex(16)}", []
    for part, status, body in answers:
        content_id = f"Content-ID: <response-{part.content_id.decode('latin-1')}>\r\n" if part.content_id else ""
        head = (
            f"--{boundary}\r\nContent-Type: application/http\r\n{content_id}\r\n"
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: application/json; charset=UTF-8\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        sections += [head.encode("latin-1"), body, b"\r\n"]
    return b"".join([*sections, f"--{boundary}--\r\n".encode()]), f"multipart/mixed; boundary={boundary}".encode()
