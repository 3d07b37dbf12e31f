"""From the reading of texts to their explanations: what each word weighs, and which words are to blame."""

from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.model.decision import NOT_JUDGED, ClassDecision
from comity.model.explanation import Explanation, Span, spans_of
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
    """Of the only text."""
    decision, parsed, decided, choice = pipeline.decision, reading.parsed, reading.decided, reading.choices.item()
    column = decision.explained(reading.scores[0], choice) if label is None else decision.column(label)
    output, sign = pipeline.languages[0].calibration.output_for(column)
    weights = _weights(pipeline, reading, {} if choice == NOT_JUDGED else {0: column}, parsed.sentences.table)
    is_guilty = _flagged_units(pipeline, reading) if label is None else _units_with(pipeline, reading, column)
    margins = sign * decided.margins[~np.isnan(decided.margins[:, 0]), output]
    margin = float(margins.max()) if len(margins) and choice != NOT_JUDGED else float("nan")
    blamed = _blamed(pipeline, reading, weights, is_guilty, column if label is not None else None)
    starts, ends = character_offsets(text, parsed.all_tokens.byte_ranges).T
    return Explanation(
        text=text,
        label=decision.labels[column],
        words=spans_of(starts, ends, _with_allowed(parsed, weights)),
        spans=_merged(pipeline, reading, weights, blamed)[0],
        margin=margin,
        base=margin - float(weights.sum()),
    )


def spans(pipeline: Pipeline, reading: Reading) -> list[list[Span]]:
    """Each text's spans, as `explain` gives them, without the work on anything that is not flagged."""
    decision = pipeline.decision
    columns = {
        row: decision.explained(reading.scores[row], choice)
        for row, choice in enumerate(reading.choices.tolist())
        if decision.is_harmful(choice)
    }
    if not columns:
        return [[] for _ in reading.choices]
    is_guilty, sentences = _flagged_units(pipeline, reading), reading.parsed.sentences.table
    if len(sentences) > 1 and pipeline.by_passage:
        firsts = reading.units.table[decision.is_harmful(reading.decided.choices) | is_guilty, FIRST]
        is_wanted = np.zeros(len(sentences), np.bool_)
        is_wanted[sentences[:, FIRST].searchsorted(firsts, side="right") - 1] = True
        sentences = sentences[is_wanted]
    weights = _weights(pipeline, reading, columns, sentences)
    return _merged(pipeline, reading, weights, _blamed(pipeline, reading, weights, is_guilty, None))


def _weights(pipeline: Pipeline, reading: Reading, columns: dict[int, int], sentences: NDArray) -> NDArray:
    """Each token's push on a label, for the texts that `columns` gives one. A reader of passages weighs `sentences`."""
    tokens, numbers = reading.parsed.tokens, reading.parsed.numbers
    weights = np.zeros(len(tokens.words.keys))
    if not pipeline.by_passage:
        for row, column in columns.items():
            if (number := reading.languages[row]) != UNREAD:
                output, sign = pipeline.languages[number].calibration.output_for(column)
                own = pipeline.languages[number].scorer.attribute(tokens.of_text(row), output)
                weights[tokens.rows[row] : tokens.rows[row + 1]] = sign * own
        return weights
    wanted = np.full(len(tokens.rows), -1)
    wanted[list(columns)] = list(columns.values())
    wanted = wanted[tokens.rows.searchsorted(sentences[:, FIRST], side="right") - 1]
    for number, column in product(numbers, set(columns.values())):
        if len(own := sentences[(wanted == column) & (sentences[:, LANGUAGE] == number)]):
            language = pipeline.languages[number]
            output, sign = language.calibration.output_for(column)
            pushes = language.scorer.attribute_passages(tokens, own, numbers[number], output)
            (np.add if sign > 0 else np.subtract)(weights, pushes, out=weights)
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


def _merged(pipeline: Pipeline, reading: Reading, weights: NDArray, blamed: NDArray) -> list[list[Span]]:
    """Each text's blamed tokens as ranges of its characters, with neighbours joined."""
    parsed, (data, offsets, _) = reading.parsed, reading.texts
    weights, blamed = _with_allowed(parsed, weights), _with_allowed(parsed, blamed)
    starts, ends = np.empty((2, np.count_nonzero(blamed)), np.int64)
    sums, bounds, places = (
        np.empty(len(starts)),
        np.empty(len(offsets), np.int64),
        np.ascontiguousarray(pipeline.byte_ranges(parsed)),
    )
    count = _merge(data, offsets, parsed.all_tokens.rows, places, weights, blamed, starts, ends, sums, bounds)
    merged = spans_of(starts[:count], ends[:count], sums[:count])
    return [merged[first:stop] for first, stop in pairwise(bounds.tolist())]


@kernel
def _merge(
    data: NDArray,
    offsets: NDArray,
    rows: NDArray,
    places: NDArray,
    weights: NDArray,
    blamed: NDArray,
    starts: NDArray,
    ends: NDArray,
    sums: NDArray,
    bounds: NDArray,
) -> int:
    def characters(start: int, end: int) -> int:
        """Negative where the signs of two blocked words overlap."""
        count = 0
        for byte in data[min(start, end) : max(start, end)]:
            count += byte & 0xC0 != 0x80
        return count if start < end else -count

    count = bounds[0] = 0
    for row in range(rows.size - 1):
        done, end = offsets[row], 0
        for token in range(rows[row], rows[row + 1]):
            if blamed[token]:
                start = end + characters(done, places[token, 0])
                if not (count > bounds[row] and blamed[token - 1] and start - end <= _MAX_GAP):
                    starts[count], sums[count], count = start, 0, count + 1
                done, end = places[token, 1], start + characters(places[token, 0], places[token, 1])
                ends[count - 1] = end
                sums[count - 1] += weights[token]
        bounds[row + 1] = count
    return count
