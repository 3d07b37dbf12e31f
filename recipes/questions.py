"""What to ask the teachers. Their time is short, so it goes where a draft of the network is unsure."""

from collections import Counter

import numpy as np
import pandas as pd

from comity.model.model import Model
from recipes.edits import WORD, Editor
from recipes.sentences import all_sentences

_ASKED = {"word": 50_000, "real": 100_000, "sentence": 130_000, "edit": 340_000}
_CANDIDATES_PER_EDIT = 4
_LEAST_DOUBT, _FULL_DOUBT = 0.01, 0.1
"""Of p(1 - p): the draft is sometimes sure and wrong, and beyond some doubt all texts are worth as much."""


def questions(
    rows: pd.DataFrame, editor: Editor, neighbours: dict[str, list[str]], draft: Model, scale: float
) -> pd.DataFrame:
    """Texts with their `source`, in random order.

    The teachers get some of those that are `asked`, and their assistant the rest, lowest `lot` first.
    """
    rows = rows[(rows.split == "train") & (rows.source != "span")]
    seen = Counter(word.lower() for text in rows.text for word in WORD.findall(text))
    words = [*editor.form_of, *editor.emoji, *editor.vocabulary[:40_000], *(word for word in seen if seen[word] > 2)]
    is_long = rows.text.str.len() > 220
    is_unlabelled = rows.toxicity.isna() | rows.source.isin(["paradetox", "civil_comments", "uli", "sbic", "toxichat"])
    candidates = {
        "word": words,
        "real": rows.text[(is_unlabelled & ~is_long) | rows.source.isin(["talk_pages", "hatemoji"])].tolist(),
        "sentence": [text for text in all_sentences(rows.text[is_long | ~is_unlabelled]) if 8 < len(text) < 220],
        "edit": _edits(rows, editor, neighbours, _CANDIDATES_PER_EDIT * _ASKED["edit"] * scale),
    }
    table = pd.concat(pd.DataFrame({"text": texts, "source": source}) for source, texts in candidates.items())
    table = table[~table.text.isin(rows.text[rows.source.str.startswith("seed")])]
    table = table.drop_duplicates("text").sample(frac=1, random_state=0).reset_index(drop=True)
    scores = pd.Series(draft.check_many(table.text, judge=False).scores[:, 0])
    doubts = (scores * (1 - scores)).clip(_LEAST_DOUBT, _FULL_DOUBT)
    # Exponential lots, divided by the weights, are a weighted draw without replacement.
    lots = np.random.default_rng(0).exponential(size=len(table)) / doubts
    table["asked"] = lots.groupby(table.source).rank() <= table.source.map(_ASKED) * scale
    return table.assign(lot=lots.where(table.source.isin(["sentence", "edit"]), 0))


def _edits(rows: pd.DataFrame, editor: Editor, neighbours: dict[str, list[str]], count: float) -> list[str]:
    def texts(sources: str, longest: int) -> list[str]:
        return rows.text[rows.source.str.match(sources) & (rows.text.str.len() < longest)].tolist()

    harmful = [text for text in all_sentences(rows.text[rows.toxicity > 0.7]) if 8 < len(text) < 90]
    written = texts("seed|euphemistic", 90)
    hate = texts("dynahate|hatemoji|identity_remarks|seed (identity|quiet_hate|counter)", 90)
    everything = 2 * written + hate + harmful + texts("reddit|paradetox", 60)
    with_groups = [text for text in hate + written if editor.group.search(text)]
    with_emoji = [text for text in hate + written if editor.any_emoji.search(text)]
    cross, reword = editor.crossing(everything), editor.rewording(neighbours)
    shares = [
        (cross, written, 0.2),
        (cross, hate + harmful, 0.1),
        (editor.crossing(written), written, 0.08),
        (reword, written, 0.14),
        (reword, hate + harmful, 0.08),
        (editor.window, everything, 0.08),
        (editor.substitute, everything, 0.06),
        (editor.change_person, written + harmful, 0.08),
        (editor.negate, everything, 0.05),
        (editor.swap_group, with_groups, 0.05),
        (editor.insert_group, everything, 0.02),
        (editor.add_emoji, with_groups + written[::8], 0.03),
        (editor.swap_emoji, with_emoji, 0.03),
    ]
    return [text for edit, sources, share in shares for text in editor.many(edit, sources, int(share * count))]
