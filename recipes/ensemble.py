"""Whole comments and long excerpts, labelled by a draft of the network together with a linear SVM.

The transformers can afford only short texts. The SVM costs nothing, and knows rare words better than the draft.
"""

import random

import pandas as pd
from scipy.special import expit, logit

import comity
from recipes.corpora import LABELS
from recipes.variations import Editor

EXCERPTS = 250_000


def ensemble_lessons(corpora: pd.DataFrame, draft: comity.Model, editor: Editor) -> pd.DataFrame:
    rows, pick = corpora[corpora.split == "train"], random.Random(2)
    pages = rows[rows.source == "wikipedia"]
    svm = comity.TextClassifier().fit(pages.text, pages.toxicity).model_

    def excerpt(text: str) -> str:
        """A stretch of the text with some words missing, which shows what each contributes."""
        words, size = text.split(), pick.randint(5, 50)
        start = pick.randrange(max(len(words) - size, 0) + 1)
        return " ".join(word for word in words[start : start + size] if pick.random() > 0.2)

    unlabelled = rows.text[rows.source.isin(["talk_pages", "reddit"])].tolist()
    sources = [
        *pages.text,
        *pages.text[pages.toxicity == 1],
        *rows.text[rows.source.isin(["talk_pages", "toxic_spans"])],
    ]
    # The SVM takes a group's name for a sign of toxicity.
    texts = [text for text in unlabelled + editor.many(excerpt, sources, EXCERPTS) if not editor.group.search(text)]
    logits = [logit(scores.clip(1e-5, 1 - 1e-5)) for scores in (draft.score(texts)[:, 0], svm.score(texts)[:, 1])]
    targets = expit(sum(logits) / 2)
    return pd.DataFrame({"text": texts, "kind": "ensemble", "weight": 2.0, LABELS[0]: targets})
