"""The pipeline's columns as users see them: a verdict, a list of passages, or each text's passages in brief."""

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.model.decision import NOT_JUDGED
from comity.model.pipeline import Pipeline, Reading
from comity.model.verdict import Passage, Verdict
from comity.text.packing import character_offsets
from comity.text.passages import FIRST, LANGUAGE, STOP, UNREAD


def verdict(pipeline: Pipeline, reading: Reading) -> Verdict:
    """On the only text."""
    code = _code(pipeline, reading.languages.item())
    return Verdict.of(pipeline.decision, reading.scores.tolist()[0], reading.choices.item(), code)


def passages(pipeline: Pipeline, reading: Reading, text: str) -> list[Passage]:
    """Of the only text."""
    found, decided = pipeline.by_passages(reading)
    places = character_offsets(text, found.byte_ranges(reading.parsed.tokens)).tolist()
    rows = zip(decided.scores.tolist(), decided.choices.tolist(), found.table[:, LANGUAGE].tolist(), strict=True)
    verdicts = [
        Verdict.of(pipeline.decision, scores, choice, _code(pipeline, number)) for scores, choice, number in rows
    ]
    return [
        Passage(start, end, each.scores, each.prediction, each.flagged, each.judged, each.language)
        for (start, end), each in zip(places, verdicts, strict=True)
    ]


def summarise_passages(pipeline: Pipeline, reading: Reading) -> tuple[NDArray, list[str | None]]:
    """The share of each text's tokens that stand in flagged passages, and its worst passage."""
    decision, texts, tokens = pipeline.decision, reading.texts, reading.parsed.tokens
    if not decision.can_flag:
        raise SettingsError(
            "This model does not know its harmless class, so no passage is worst. Train with --harmless."
        )
    found, decided = pipeline.by_passages(reading)
    is_flagged, is_judged, size = (
        decision.is_harmful(decided.choices),
        reading.choices != NOT_JUDGED,
        tokens.rows[-1] + 1,
    )
    flagged = found.table[is_flagged]
    depths = np.cumsum(np.bincount(flagged[:, FIRST], minlength=size) - np.bincount(flagged[:, STOP], minlength=size))
    counts = np.diff(np.cumsum(np.append(0, depths > 0))[tokens.rows])
    shares = np.where(is_judged, counts / np.diff(tokens.rows).clip(1), np.nan)

    owners = np.repeat(np.arange(texts.count), np.diff(found.rows))
    worst = np.lexsort((-np.nan_to_num(decision.harm(decided.scores), nan=-1), ~is_flagged, owners))[found.rows[:-1]]
    data, places = texts.data.tobytes(), found.byte_ranges(tokens)[worst].tolist()
    return shares, [
        data[start:end].decode(errors="replace") if judged else None
        for (start, end), judged in zip(places, is_judged.tolist(), strict=True)
    ]


def _code(pipeline: Pipeline, language: int) -> str | None:
    return None if language == UNREAD else pipeline.languages[language].code
