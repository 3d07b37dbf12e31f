"""Add entries to the censor's hashed lexicon: `python -m recipes.censor_lexicon < entries.txt`.

Each line is a word, a phrase, "*root" or "!word" (see `digest`). The plain list is never kept in the project.
"""

import sys

from comity.files.atomic import write_file
from comity.report.censor import LEXICON, digest
from comity.text.tokens import Tokeniser

if __name__ == "__main__":
    lines = [line.strip() for line in sys.stdin if line.strip()]
    known = set(LEXICON.read_text().split()) if LEXICON.exists() else set()
    known |= {digest(line if line.startswith(("*", "!")) else " ".join(Tokeniser().split(line))) for line in lines}
    write_file(LEXICON, "\n".join(sorted(known)) + "\n")
