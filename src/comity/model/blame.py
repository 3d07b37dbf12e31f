"""From the reading of one text to its explanation: what each word weighs, and which words are to blame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.model.decision import NOT_JUDGED, ClassDecision
from comity.model.explanation import Explanation, Span
from comity.model.pipeline import Parsed, Pipeline, Reading
from comity.text.packing import character_offsets
from comity.text.passages import CONTINUES, FIRST, LANGUAGE, STOP, UNREAD
from comity.text.scanner import KIND, PUNCTUATION

BLAME_SHARE = 0.5
"""A word is blamed if it weighs at least this share of the heaviest in its passage."""
OFFENDER_SHARE = 0.1
"""This share is enough for a word that would be flagged even alone."""
FAINTEST_SCORE = 0.05
"""Below this, no word is blamed even for a label that was asked about."""
_MAX_GAP = 3


def explain(pipeline: Pipeline, reading: Reading, text: str, label: Any = None) -> Explanation:
    decision, parsed, decided = pipeline.decision, reading.parsed, reading.decided
    column = _default_column(pipeline, reading) if label is None else decision.column(label)
    output, sign = pipeline.languages[0].calibration.output_for(column)
    weights = _weights(pipeline, reading, column, parsed.sentences.table)
    is_guilty = _flagged_units(pipeline, reading) if label is None else _units_with(pipeline, reading, column)
    margins = sign * decided.margins[~np.isnan(decided.margins[:, 0]), output]
    margin = float(margins.max()) if len(margins) and reading.choices[0] != NOT_JUDGED else float("nan")
    blamed = _blamed(pipeline, reading, weights, is_guilty, column if label is not None else None)
    weights, blamed = _with_allowed(parsed, weights), _with_allowed(parsed, blamed)
    starts, ends = character_offsets(text, parsed.all_tokens.byte_ranges).T.tolist()
    return Explanation(
        text=text,
        label=decision.labels[column],
        words=list(map(Span, starts, ends, weights.tolist())),
        spans=_merged(pipeline.byte_ranges(parsed), text, weights, blamed),
        margin=margin,
        base=margin - float(weights.sum()),
    )


def spans(pipeline: Pipeline, reading: Reading, text: str) -> list[Span]:
    """The spans of `explain`, without the work on anything that is not flagged."""
    if not pipeline.decision.is_harmful(reading.choices.item()):
        return []
    parsed, is_guilty = reading.parsed, _flagged_units(pipeline, reading)
    sentences = parsed.sentences.table
    if len(sentences) > 1 and pipeline.by_passage:
        firsts = reading.units.table[pipeline.decision.is_harmful(reading.decided.choices) | is_guilty, FIRST]
        sentences = sentences[np.unique(np.searchsorted(sentences[:, FIRST], firsts, side="right") - 1)]
    weights = _weights(pipeline, reading, _default_column(pipeline, reading), sentences)
    blamed = _blamed(pipeline, reading, weights, is_guilty, None)
    return _merged(pipeline.byte_ranges(parsed), text, _with_allowed(parsed, weights), _with_allowed(parsed, blamed))


def _default_column(pipeline: Pipeline, reading: Reading) -> int:
    return pipeline.decision.explained(reading.scores[0], reading.choices.item())


def _weights(pipeline: Pipeline, reading: Reading, column: int, sentences: NDArray) -> NDArray:
    """Each token's push on a label. What was not judged weighs nothing."""
    parsed = reading.parsed
    weights = np.zeros(len(parsed.tokens.words.keys))
    if reading.choices[0] == NOT_JUDGED:
        return weights
    for number, language in enumerate(pipeline.languages):
        output, sign = language.calibration.output_for(column)
        if pipeline.by_passage and len(own := sentences[sentences[:, LANGUAGE] == number]):
            weights += sign * language.scorer.attribute_passages(parsed.tokens, own, parsed.numbers[number], output)
        elif not pipeline.by_passage and reading.languages[0] == number:
            weights += sign * language.scorer.attribute(parsed.tokens, output)
    return weights


def _flagged_units(pipeline: Pipeline, reading: Reading) -> NDArray:
    """Those that the model itself flags: a blocked word does not cast blame on its neighbours."""
    decided = reading.decided
    if reading.parsed.blocked is not None:
        decided = pipeline.decide(reading.parsed._replace(blocked=None), reading.units.table)
    return pipeline.decision.is_harmful(decided.choices)


def _units_with(pipeline: Pipeline, reading: Reading, column: int) -> NDArray:
    """Those where a label passes, and the one where it comes nearest. Nothing is to blame for being harmless."""
    decision, scores = pipeline.decision, np.nan_to_num(reading.decided.scores[:, column])
    if isinstance(decision, ClassDecision) and column == decision.harmless_column:
        return np.zeros(len(scores), np.bool_)
    return decision.predicted(reading.decided.choices)[:, column] | (scores >= max(scores.max(), FAINTEST_SCORE))


def _blamed(pipeline: Pipeline, reading: Reading, weights: NDArray, is_guilty: NDArray, column: int | None) -> NDArray:
    parsed = reading.parsed
    blamed, doubts = np.zeros(len(weights), np.bool_), np.empty((len(weights), 4), np.int32)
    count = _blame_heaviest(reading.units.table, is_guilty, parsed.tokens.words.marks, weights, blamed, doubts)
    if count and pipeline.decision.can_flag:
        alone = pipeline.decide(parsed, doubts[:count]).choices
        offends = (
            pipeline.decision.is_harmful(alone) if column is None else pipeline.decision.predicted(alone)[:, column]
        )
        blamed[doubts[:count][offends, FIRST]] = True
    return blamed if parsed.blocked is None else blamed | parsed.blocked


@kernel
def _blame_heaviest(
    units: NDArray, is_guilty: NDArray, marks: NDArray, weights: NDArray, blamed: NDArray, doubts: NDArray
) -> int:
    """Mark each guilty unit's heaviest words. List the lighter ones in `doubts`, as passages, and return how many."""
    count = 0
    for row in range(len(units)):
        if not is_guilty[row] or units[row, LANGUAGE] == UNREAD:
            continue
        heaviest = 1e-12
        for token in range(units[row, FIRST], units[row, STOP]):
            heaviest = max(heaviest, weights[token] * (marks[token, KIND] < PUNCTUATION))
        for token in range(units[row, FIRST], units[row, STOP]):
            share = weights[token] * (marks[token, KIND] < PUNCTUATION) / heaviest
            blamed[token] |= share >= BLAME_SHARE
            if OFFENDER_SHARE <= share < BLAME_SHARE and not (count and token <= doubts[count - 1, FIRST]):
                doubts[count, FIRST], doubts[count, STOP] = token, token + 1
                doubts[count, CONTINUES], doubts[count, LANGUAGE] = 0, units[row, LANGUAGE]
                count += 1
    return count


def _with_allowed(parsed: Parsed, values: NDArray) -> NDArray:
    """Values for the scored tokens, spread over all tokens."""
    if parsed.allowed is None:
        return values
    spread = np.zeros(len(parsed.allowed), values.dtype)
    spread[~parsed.allowed] = values
    return spread


def _merged(byte_ranges: NDArray, text: str, weights: NDArray, blamed: NDArray) -> list[Span]:
    """The blamed tokens as spans of the text, with neighbours joined."""
    tokens = blamed.nonzero()[0]
    places = character_offsets(text, byte_ranges[tokens]).tolist()
    merged: list[Span] = []
    for token, (start, end), weight in zip(tokens.tolist(), places, weights[tokens].tolist(), strict=True):
        if merged and blamed[token - 1] and start - merged[-1].end <= _MAX_GAP:
            merged[-1] = Span(merged[-1].start, end, merged[-1].weight + weight)
        else:
            merged.append(Span(start, end, weight))
    return merged
