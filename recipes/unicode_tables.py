"""Build the tokeniser's character table from Unicode's data and its list of confusable letters.

Run `python -m recipes.unicode_tables`. A table that differs needs a new tokeniser version.
"""

import html.entities
import re
import unicodedata
from collections import defaultdict

import numpy as np
import regex
import wordfreq
from confusable_homoglyphs.confusables import confusables_data
from wordfreq.chinese import SIMPLIFIED_MAP

from comity.text import characters as chars
from comity.text.tokens import Spellings

# Letters in boxes, circles and small capitals, which compatibility folding leaves alone.
DECORATIVE = re.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|(?:NEGATIVE (?:CIRCLED|SQUARED)|PARENTHESIZED) LATIN \w+ LETTER) ([A-Z])"
)
ACCENTED = re.compile(r"LATIN \w+ LETTER (?:DOTLESS |SCRIPT )?([A-Z])(?: WITH .*| BAR)?")
UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}\p{Javanese}"
    r"\p{Balinese}\p{Tai_Tham}\p{New_Tai_Lue}\p{Tai_Le}ーｰ]"
)
INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Me}[\p{M}&&\p{Script=Inherited}]]", regex.V1)
PUNCTUATION = {
    **dict.fromkeys("‘’ʼ´′", "'"),
    **dict.fromkeys("“”„«»「」", '"'),
    **dict.fromkeys("。।…", "."),
    **dict.fromkeys("‼", "!"),
    **dict.fromkeys("؟", "?"),
    **dict.fromkeys("∗⁎", "*"),
}
# What writers of Arabic, Hindi, Russian and Chinese add, drop or swap at will.
OPTIONAL = regex.compile(r"[ـ\u093c[\p{M}&&\p{Arabic}]]", regex.V1)
VARIANTS = str.maketrans("أإآٱىةँё", "اااايهंе") | SIMPLIFIED_MAP
OWN_LETTERS = re.compile("[äçğıñöşü]")
"""Letters in their own right. Other accents are left out too often to tell words apart."""


def fold(character: str) -> str:
    if character in PUNCTUATION:
        return PUNCTUATION[character]
    if decorative := DECORATIVE.fullmatch(unicodedata.name(character, "")):
        return decorative[1].lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    folded = INVISIBLE.sub("", folded)
    # Signs such as ™ and ½ would otherwise run into the word before them.
    is_sign = unicodedata.category(character)[0] != "L" and len(folded) > 1
    grows = len(folded.encode(errors="replace")) > 2 * len(character.encode(errors="replace"))
    return character if not folded or is_sign or grows or len(folded) > chars.MAX_FOLDED else folded


def classify(character: str, folded: str) -> int:
    first, category = folded[0], unicodedata.category(folded[0])
    if INVISIBLE.match(character):
        return chars.INVISIBLE
    if regex.match(r"\p{Regional_Indicator}", first):
        return chars.REGIONAL
    if regex.match(r"\p{Emoji_Modifier}", first):
        return chars.SKIN_TONE
    if category[0] == "M":
        return chars.MARK
    if category[0] == "L" or category == "Nl":
        if UNSPACED.match(first):
            return chars.UNSPACED
        return chars.LATIN if regex.match(r"\p{Latin}", first) else chars.LETTER
    if category == "Nd":
        return chars.DIGIT
    if not first.isascii() and regex.match(r"\p{Extended_Pictographic}|\p{Emoji}|[卐☭]", first):
        return chars.EMOJI
    return chars.SPACE if category[0] in "ZC" else chars.SYMBOL


def confused_with(character: str) -> str:
    for twin in confusables_data.get(character, []):
        letter = fold(twin["c"]) if len(twin["c"]) == 1 else ""
        if re.fullmatch("[a-z]", letter):
            # Unicode files every upright stroke under "l"; a capital one stands for "I".
            return "i" if letter == "l" and character.isupper() else letter
    return ""


def looks_like(character: str, folded: str) -> str:
    if len(folded) > 1:
        return ""
    if folded.isascii():
        return folded
    if accented := ACCENTED.fullmatch(unicodedata.name(folded, "")):
        return accented[1].lower()
    bare = unicodedata.normalize("NFD", character)[0]
    return next(filter(None, map(confused_with, (character, bare, folded, bare.upper()))), "")


def character_row(character: str) -> list[int]:
    folded = fold(character)
    kind = classify(character, folded)
    twin = looks_like(character, folded) if kind in (chars.LATIN, chars.LETTER) else ""
    return [kind, ord(twin or "\0"), *map(ord, folded.ljust(chars.MAX_FOLDED, "\0"))]


def evened_row(character: str, row: list[int]) -> list[int]:
    """The row for tokeniser 2."""
    if OPTIONAL.match(character):
        return [chars.INVISIBLE, *row[1:]]
    folded = "".join(map(chr, row[chars.FOLDED :])).rstrip("\0")
    evened = OPTIONAL.sub("", folded).translate(VARIANTS)
    if not evened or max(evened) > "\uffff":
        return row
    return [*row[: chars.FOLDED], *map(ord, evened.ljust(chars.MAX_FOLDED, "\0"))]


def accented_words() -> list[str]:
    """Those with a rival that differs only in its accents, unless both are rare and the rival is careless typing."""
    rivals = defaultdict[str, dict[str, float]](dict)
    for language in ("en", "de", "es", "fr", "it", "pt", "tr"):
        for word, frequency in wordfreq.get_frequency_dict(language, "small").items():
            own = rivals["".join(looks_like(letter, letter) or letter for letter in word)]
            own[word] = max(own.get(word, 0), frequency)
    return sorted(
        word
        for own in rivals.values()
        for word, frequency in own.items()
        if len(own) > 1 and len(word) > 1 and OWN_LETTERS.search(word) and word.isalpha()
        if "ı" not in word or wordfreq.word_frequency(word.replace("ı", "i"), "en") < 2e-5  # English in capitals
        if frequency > 2e-5 or max(own[other] for other in own if other != word) > frequency / 5
    )


def entity_rows() -> list[list[int]]:
    entities = {"amp": 38, "gt": 62, "lt": 60, "quot": 34, "apos": 39} | html.entities.name2codepoint
    packed = {sum(ord(c) << 7 * i for i, c in enumerate(reversed(name))): code for name, code in entities.items()}
    return [[name >> 28, name & 0xFFFFFFF, code, 0, 0] for name, code in packed.items()]


if __name__ == "__main__":
    rows = [character_row(chr(code)) for code in range(chars.PLANES_END)]
    changes = {code: evened for code, row in enumerate(rows) if (evened := evened_row(chr(code), row)) != row}
    np.savez_compressed(
        chars.TABLES,
        columns=np.array(rows + entity_rows(), np.int32).T.copy(),
        changed=np.array(list(changes), np.int32),
        changes=np.array(list(changes.values()), np.int32),
        accented=Spellings.of(accented_words()).keys,
    )
