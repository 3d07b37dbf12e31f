"""Write the censor's hashed lexicon: `python -m recipes.censor_lexicon [ENGLISH.txt]`.

The entries of the other languages come from their seeds. The English ones stay, with those of the file: each line a
word, a phrase, "*root" or "!word" (see `digest`). Their plain list is never kept in the project.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from comity.experiment.identities import tokenised
from comity.files.atomic import write_file
from comity.report.censor import LONGEST_PHRASE
from comity.report.rudeness import LEXICON, digest, lexicon
from comity.text.tokens import Tokeniser
from recipes.identity_terms import CODES
from recipes.multilingual.wordlists import listed_words


def entries(code: str) -> set[str]:
    """Slurs and profanity, but not plain insults. A phrase is needed only if none of its words is masked already."""
    rows = listed_words(code).query("grade in ('hate', 'severe', 'swear', 'sexual')")
    forms = list(zip(tokenised(list(rows.text)), rows.grade, rows.text, strict=True))
    words = {form[0] for form, _, _ in forms if len(form) == 1 and len(form[0].encode()) > 1}
    return words | {
        " ".join(form)
        for form, grade, text in forms
        if 1 < len(form) <= LONGEST_PHRASE
        and all(len(word) == 1 or word not in words for word in form)
        and (grade != "sexual" or " " not in text)
    }


def lines(more_english: Iterable[str] = ()) -> str:
    codes = defaultdict(list, {key: ["en"] for key, own in lexicon().items() if "en" in own})
    for line in filter(None, map(str.strip, more_english)):
        codes[digest(line if line.startswith(("*", "!")) else " ".join(Tokeniser().split(line)))] = ["en"]
    for code in CODES:
        for entry in entries(code):
            codes[digest(entry)].append(code)
    return "".join(" ".join([key, *codes[key]]) + "\n" for key in sorted(codes))


if __name__ == "__main__":
    write_file(LEXICON, lines(line for path in sys.argv[1:] for line in Path(path).read_text("utf-8").splitlines()))
