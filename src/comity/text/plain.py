"""The tokeniser's short cut: plain ASCII prose, 64 bytes at a time.

It takes only stretches in which no rule could do more than lower the case, and leaves the rest to the
general path. A property test holds the two to the same tokens.
"""

from numpy.typing import NDArray

from comity.compiled.jit import inlined
from comity.compiled.machine import WINDOW, bytes_between, bytes_repeated, first_bits, leading_zeros, trailing_zeros

REACH = WINDOW + 16
"""How many bytes from `position` the short cut may read."""


@inlined
def plain_tokens(
    data: NDArray, position: int, end: int, after_mark: bool, after_single: bool
) -> tuple[int, int, int, int, int]:
    """Bit masks of first bytes, last bytes and breaks; how many bytes they settle; and where to try again.

    The token before may have been a punctuation mark, or a single letter.
    """
    inside = first_bits(end - position)

    def among(low: str, high: str) -> int:
        return bytes_between(data, position, 0, ord(low), ord(high)) & inside

    letters, digits = bytes_between(data, position, 0x20, ord("a"), ord("z")) & inside, among("0", "9")
    apostrophes, stops, colons, slashes = among("'", "'"), among(".", "."), among(":", ":"), among("/", "/")
    cries, quotes, queries = among("!", "!"), among('"', '"'), among("?", "?")
    gaps = among("\0", " ") | among("(", ")") | among("+", "-") | among(";", ";") | among("=", ">") | slashes
    gaps |= bytes_between(data, position, 0x20, ord("{"), ord("}")) | among("%", "%") | among("\xff", "\xff") | ~inside
    words = letters | (apostrophes & letters << 1 & letters >> 1) | digits
    full_stops = stops & ~(letters >> 1)
    punctuation = full_stops | cries | quotes | queries

    repeated, long = bytes_repeated(data, position), words
    for shift in (1, 2, 4, 8):
        long &= long << shift
    repeats, marks = repeated & letters, punctuation & ~((repeated & punctuation) << 1)
    starts, lasts = words & ~(words << 1) | marks, words & ~(words >> 1) | marks

    def following(tokens: int, includes_previous: bool) -> int:
        """The start of the token after each of these: adding carries a bit across the gap between."""
        return (~starts + ((tokens & starts) << 1 | includes_previous)) & starts

    trouble = ~(words | apostrophes | stops | colons | punctuation | gaps) | long | (repeats & repeats << 1)
    trouble |= (cries & letters >> 1) | (colons & slashes >> 1)  # sh!t, and links
    trouble |= letters << 1 & (among("|", "|") | among(">", ">"))  # spoilers
    # A number is plain unless it goes on as a word (b4, 1's) or as a longer number (3.14, 12:30, 1,000).
    trouble |= digits & (
        letters << 1 | (letters | apostrophes) >> 1 | (stops | colons | among(",", ",")) >> 1 & (digits >> 2 | -1 << 62)
    )
    # A mark that is repeated after a gap counts once, and a single letter may be an initial or part of a word.
    singles = starts & lasts & letters
    trouble |= following(singles, after_single) & (singles | full_stops) | following(0, after_mark) & marks
    for same in (full_stops, cries, quotes, queries):
        trouble |= following(same, False) & same

    first_trouble = trailing_zeros(trouble)
    length = 64 - leading_zeros(gaps & first_bits(first_trouble))
    settled, resumption = first_bits(length), length if length and not trouble else first_trouble + 1
    return starts & settled, lasts & settled, (punctuation | among("\n", "\r")) & settled, length, resumption
