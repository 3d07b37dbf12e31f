"""What to ask the teachers. Their time is short, so it goes where a draft of the network is unsure."""

from collections import Counter

import numpy as np
import pandas as pd

from comity.model.model import Model
from recipes.edits import WORD, Editor
from recipes.sentences import all_sentences

_LEAST_DOUBT, _FULL_DOUBT = 0.01, 0.1
"""Of p(1 - p): the draft is sometimes sure and wrong, and beyond some doubt all texts are worth as much."""


def by_doubt(table: pd.DataFrame, draft: Model) -> pd.DataFrame:
    """The distinct texts in a random order, in which those that the draft doubts tend to come first."""
    table = table.drop_duplicates("text").sample(frac=1, random_state=0).reset_index(drop=True)
    scores = draft.check_many(table.text, judge=False).scores[:, 0]
    doubts = (scores * (1 - scores)).clip(_LEAST_DOUBT, _FULL_DOUBT)
    # Exponential lots, divided by the weights, are a weighted draw without replacement.
    return table.iloc[np.argsort(np.random.default_rng(0).exponential(size=len(table)) / doubts)]


def written(rows: pd.DataFrame) -> pd.DataFrame:
    """What people wrote: short comments whose toxicity is unknown or loosely labelled, and the others' sentences."""
    rows = rows[(rows.source != "span") & ~rows.source.str.startswith("seed")]
    is_long = rows.text.str.len() > 220
    is_unlabelled = rows.toxicity.isna() | rows.source.isin(["paradetox", "civil_comments", "uli", "sbic", "toxichat"])
    comments = rows.text[(is_unlabelled & ~is_long) | rows.source.isin(["talk_pages", "hatemoji"])].tolist()
    sentences = [text for text in all_sentences(rows.text[is_long | ~is_unlabelled]) if 8 < len(text) < 220]
    return pd.concat([_table(comments, "real"), _table(sentences, "sentence")])


def words(rows: pd.DataFrame, editor: Editor) -> pd.DataFrame:
    seen = Counter(word.lower() for text in rows.text for word in WORD.findall(text))
    found = [*editor.form_of, *editor.emoji, *editor.vocabulary[:40_000], *(word for word in seen if seen[word] > 1)]
    return _table(list(dict.fromkeys(found)), "word")


def _table(texts: list[str], source: str) -> pd.DataFrame:
    return pd.DataFrame({"text": texts, "source": source})


def edits(rows: pd.DataFrame, editor: Editor, neighbours: dict[str, list[str]], count: int) -> pd.DataFrame:
    rows = rows[rows.source != "span"]

    def texts(sources: str, longest: int) -> list[str]:
        return rows.text[rows.source.str.match(sources) & (rows.text.str.len() < longest)].tolist()

    harmful = [text for text in all_sentences(rows.text[rows.toxicity > 0.7]) if 8 < len(text) < 90]
    seeds = texts("seed|euphemistic", 110)
    hate = texts("dynahate|hatemoji|identity_remarks|seed (identity|quiet_hate|counter)", 90)
    everything = 2 * seeds + hate + harmful + texts("reddit|paradetox", 60)
    with_groups = [text for text in hate + seeds if editor.group.search(text)]
    with_emoji = [text for text in hate + seeds if editor.any_emoji.search(text)]
    cross, reword = editor.crossing(everything), editor.rewording(neighbours)
    shares = [
        (cross, seeds, 0.2),
        (cross, hate + harmful, 0.1),
        (editor.crossing(seeds), seeds, 0.08),
        (reword, seeds, 0.14),
        (reword, hate + harmful, 0.08),
        (editor.window, everything, 0.08),
        (editor.substitute, everything, 0.06),
        (editor.change_person, seeds + harmful, 0.08),
        (editor.negate, everything, 0.05),
        (editor.swap_group, with_groups, 0.05),
        (editor.insert_group, everything, 0.02),
        (editor.add_emoji, with_groups + seeds[::8], 0.03),
        (editor.swap_emoji, with_emoji, 0.03),
    ]
    edited = [text for edit, sources, share in shares for text in editor.many(edit, sources, int(share * count))]
    return _table(edited, "edit")


def variations(texts: list[str], editor: Editor, neighbours: dict[str, list[str]], count: int) -> pd.DataFrame:
    """Edits of what people wrote, or the seeds' edits would outnumber all that is like it."""
    shares = (editor.crossing(texts), 0.6), (editor.rewording(neighbours), 0.3), (editor.window, 0.1)
    return _table([text for edit, share in shares for text in editor.many(edit, texts, int(share * count))], "varied")
