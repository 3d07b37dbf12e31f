"""Build the tokeniser's character table from Unicode's data and its list of confusable letters.

Run `python -m recipes.unicode_tables`. A table that differs needs a new tokeniser version.
"""

import html.entities
import re
import unicodedata

import numpy as np
import regex
from confusable_homoglyphs.confusables import confusables_data

from comity.text import characters as chars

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


def entity_rows() -> list[list[int]]:
    entities = {"amp": 38, "gt": 62, "lt": 60, "quot": 34, "apos": 39} | html.entities.name2codepoint
    packed = {sum(ord(c) << 7 * i for i, c in enumerate(reversed(name))): code for name, code in entities.items()}
    return [[name >> 28, name & 0xFFFFFFF, code, 0, 0] for name, code in packed.items()]


if __name__ == "__main__":
    rows = [character_row(chr(code)) for code in range(chars.PLANES_END)] + entity_rows()
    np.savez_compressed(chars.TABLES, columns=np.array(rows, np.int32).T.copy())
