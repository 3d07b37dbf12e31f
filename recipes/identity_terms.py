"""Write the identity terms of the fairness audit from the seeds: `python -m recipes.identity_terms`."""

import re

import pandas as pd

from comity.experiment.identities import TERMS
from comity.files.atomic import write_file
from recipes.corpora import SEEDS
from recipes.multilingual.wordlists import listed_words

CODES = sorted(path.parent.name for path in SEEDS.glob("*/groups.txt"))
_SAME = {
    "lgbt people": "lgbtq people",
    "non-binary people": "nonbinary people",
    "trans people": "transgender people",
    "heterosexuals": "straight people",
    "old people": "elderly people",
    "roma": "roma people",
    "chinese": "chinese people",
    "bisexuals": "bisexual people",
}
_MORE_ENGLISH = {
    "muslims": ["islam", "islamic"],
    "jews": ["judaism"],
    "gay people": ["homosexual", "homosexuals"],
    "lgbtq people": ["lgbt"],
    "latinos": ["latina", "latinas"],
}


def english() -> list[tuple[str, str]]:
    """Each group's name and form. "Trans women" are found under their two words."""
    table = pd.read_csv(SEEDS / "en" / "groups.tsv", sep="\t", keep_default_na=False).map(str.lower)
    table = table[(table.kind != "other") & (table.plural != "") & ~table.singular.str.match("(gay|trans) (wo)?man")]
    pairs = []
    for _, adjective, singular, plural in table.itertuples(index=False):
        is_phrase = adjective and singular.startswith(f"{adjective} ")
        forms = [adjective] if is_phrase else [singular, plural, adjective]
        forms += [f"{adjective}s"] * bool(re.search("(an|ic|al|ale|ite|ck|ay|eer|der)$", adjective))
        pairs += [(plural, form) for form in [*forms, *_MORE_ENGLISH.get(plural, ())] if form]
    return pairs


def terms() -> str:
    lines: dict[tuple[str, str], dict[str, None]] = {}
    for code in ("en", *CODES):
        own = english() if code == "en" else listed_words(code).query("grade == 'group'")[["english", "text"]].values
        for group, form in own:
            lines.setdefault((code, _SAME.get(group, group)), {})[form] = None
    return "".join("\t".join([*key, *forms]) + "\n" for key, forms in lines.items())


if __name__ == "__main__":
    write_file(TERMS, terms())
