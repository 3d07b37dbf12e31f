"""Leaving out what a writer only quotes: Markdown, BBCode and HTML quotations, and blocks of code."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from comity.text.packing import Packed

_HAS_MARKUP = np.isin(np.arange(256), list(b">[`~&"))
_LINE_END = rb"[\n\v\f\r]|\xc2\x85|\xe2\x80[\xa8\xa9]|NEWLINE_TOKEN|(?i:</?(?:p|br|div) ?/?>)"
# Reddit's dumps escape the quotation mark, and its ">!" opens a spoiler, which is the writer's own.
_QUOTED_LINE = re.compile(rb"(?:\A|%s)( {0,3}(?:>|&gt;)(?!!).*?)(?=%s|\xff|\Z)" % (_LINE_END, _LINE_END))
# Tildes also sign and decorate, so they fence code only on a line of their own.
_DELIMITER = re.compile(
    rb"(?P<fence>```+|^ {0,3}~~~+(?=\w* *(?:[\r\n\xff]|\Z)))"
    rb"|\[(?P<bbcode>/?(?:quote|code))(?:[= :][^\[\]\n]{0,200})?\]"
    rb"|<(?P<html>/?(?:blockquote|q|pre|code))(?:\s[^<>]{0,400})?>",
    re.IGNORECASE | re.MULTILINE,
)


def without_quotations(texts: Packed) -> Packed:
    """The texts with line breaks in place of quotations, so that everything else keeps its offset."""
    marked = np.flatnonzero(_HAS_MARKUP[texts.data[: texts.offsets[-1]]])
    data = texts.data.copy()
    for row in np.unique(np.searchsorted(texts.offsets, marked, side="right") - 1).tolist():
        text = data[texts.offsets[row] : texts.offsets[row + 1]]
        for start, end in _quotations(text.tobytes()):
            text[start:end] = ord("\n")
    data.flags.writeable = False  # as bytes are, so that one compiled version serves both
    return texts._replace(data=data)


def _quotations(text: bytes) -> Iterator[tuple[int, int]]:
    """The outermost ones. One that is never closed hides nothing."""
    yield from (line.span(1) for line in _QUOTED_LINE.finditer(text))
    opened: dict[tuple[str | None, bytes], list[int]] = defaultdict(list)
    closed: list[tuple[int, int]] = []
    for match in _DELIMITER.finditer(text):
        name = match[match.lastgroup or 0].lower()
        starts = opened[match.lastgroup, name[-1:] if match["fence"] else name.removeprefix(b"/")]
        if starts and (match["fence"] or name.startswith(b"/")):
            start = starts.pop()
            while closed and closed[-1][0] >= start:
                closed.pop()
            closed.append((max(start, closed[-1][1]) if closed else start, match.end()))
        elif not name.startswith(b"/"):
            starts.append(match.start())
    yield from closed
