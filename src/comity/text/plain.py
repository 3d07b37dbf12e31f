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
def plain_tokens(data: NDArray, position: int, end: int) -> tuple[int, int, int, int, int]:
    """Bit masks of first bytes, last bytes and breaks; how many bytes they settle; and where to try again."""
    inside = first_bits(end - position)

    def among(low: str, high: str) -> int:
        return bytes_between(data, position, 0, ord(low), ord(high)) & inside

    letters = bytes_between(data, position, 0x20, ord("a"), ord("z")) & inside
    apostrophes, stops, colons, slashes = among("'", "'"), among(".", "."), among(":", ":"), among("/", "/")
    marks = among("!", '"') | among("?", "?")
    gaps = among("\0", " ") | among("(", ")") | among("+", "-") | among(";", ";") | among("=", ">") | slashes
    gaps |= bytes_between(data, position, 0x20, ord("{"), ord("}")) | among("\xff", "\xff") | ~inside
    gaps |= among("%", "%") | among("^", "^")
    digits = among("0", "9")
    words = letters | (apostrophes & letters << 1 & letters >> 1) | digits

    repeats, long = bytes_repeated(data, position) & letters, words
    for shift in (1, 2, 4, 8):
        long &= long << shift
    trouble = ~(letters | digits | apostrophes | stops | colons | marks | gaps) | long | (repeats & repeats << 1)
    trouble |= (among("!", "!") & letters >> 1) | (colons & slashes >> 1)  # sh!t, and links
    trouble |= letters << 1 & (among("|", "|") | among(">", ">"))  # spoilers
    # A number is plain unless it goes on as a word (b4, 1's) or as a longer number (3.14, 12:30, 1,000).
    trouble |= digits & (
        letters << 1 | letters >> 1 | apostrophes >> 1 | (stops | colons | among(",", ",")) >> 1 & digits >> 2
    )

    first_trouble = trailing_zeros(trouble)
    length = 64 - leading_zeros(gaps & first_bits(first_trouble))
    settled, punctuation = first_bits(length), marks | (stops & ~(letters >> 1))
    starts, lasts = words & ~(words << 1) | punctuation, words & ~(words >> 1) | punctuation
    breaks, resumption = punctuation | among("\n", "\r"), length if length and not trouble else first_trouble + 1
    return starts & settled, lasts & settled, breaks & settled, length, resumption
