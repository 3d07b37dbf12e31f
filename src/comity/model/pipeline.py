"""The one path from texts to decisions. Scores, verdicts, passages and explanations are all views of its result."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.errors import SettingsError
from comity.model.decision import NOT_JUDGED, ClassDecision, Decision
from comity.model.languages import MAX_LANGUAGES, Identified, Language, identify
from comity.model.rules import Rules
from comity.model.wordlists import WordList
from comity.text.packing import Packed
from comity.text.passages import FIRST, LANGUAGE, STOP, UNREAD, Passages, sentences
from comity.text.quotations import without_quotations
from comity.text.tokens import Tokeniser, Tokens


class Decided(NamedTuple):
    """A row for each text or passage. One that is not judged has NaN scores and the choice NOT_JUDGED."""

    margins: NDArray
    scores: NDArray
    choices: NDArray


class Parsed(NamedTuple):
    """Texts, ready to be scored."""

    all_tokens: Tokens
    allowed: NDArray | None
    """Which of `all_tokens` an operator allows. The other fields know only the rest."""
    tokens: Tokens
    blocked: NDArray | None
    numbers: list[NDArray]
    """For each language, each token's number in its scorer."""
    sentences: Passages


class Reading(NamedTuple):
    """What became of some texts. `scores`, `choices` and `languages` have a row per text.

    `units` are what was scored: passages, or whole texts. `decided` has a row for each of those.
    """

    texts: Packed
    parsed: Parsed
    units: Passages
    decided: Decided
    scores: NDArray
    choices: NDArray
    languages: NDArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Pipeline:
    """With `by_passage` a text is as harmful as its worst passage. Otherwise it is scored whole."""

    tokeniser: Tokeniser
    languages: tuple[Language, ...]
    by_passage: bool = False
    rules: Rules = Rules()

    def __post_init__(self) -> None:
        if not 1 <= len(self.languages) <= MAX_LANGUAGES:
            raise SettingsError(f"A model reads from 1 to {MAX_LANGUAGES} languages.")
        if self.rules.block and not self.decision.can_flag:
            raise SettingsError("Blocked words need a model that knows its harmless class. Train with --harmless.")
        _ = self._allowed, self._blocked  # a bad entry fails now, not at the first text

    @cached_property
    def decision(self) -> Decision:
        """The first language's. Those of the others differ from it only in their thresholds."""
        return self.languages[0].decision

    def ruled(self, rules: Rules, decisions: list[Decision]) -> "Pipeline":
        pairs = zip(self.languages, decisions, strict=True)
        return replace(self, languages=tuple(language.deciding(own) for language, own in pairs), rules=rules)

    def read(self, texts: Packed, *, judge: bool = True) -> Reading:
        """Without `judge`, every text is taken to be in the first language."""
        parsed, identified = self._parse(texts, judge)
        if self.by_passage:
            units = identified.passages.windowed()
        else:
            units = Passages.whole(parsed.tokens.rows)
            units.table[:, LANGUAGE] = identified.languages
        decided = self.decide(parsed, units.table, are_whole_texts=not self.by_passage)

        scores, choices = np.empty((texts.count, decided.scores.shape[1]), np.float32), np.empty(texts.count, np.int64)
        _take_worst(units.rows, decided.scores, decided.choices, self._harmless_column, scores, choices)
        # Harm that is found wins. Failing that, a text with a part unread is not judged.
        if not identified.is_read.all():
            is_unjudged = ~(identified.is_read | (self.decision.is_harmful(choices) & self.decision.can_flag))
            scores[is_unjudged], choices[is_unjudged], identified.languages[is_unjudged] = np.nan, NOT_JUDGED, UNREAD
        if (missing := texts.missing) is not None:
            scores[missing], choices[missing], identified.languages[missing] = np.nan, NOT_JUDGED, UNREAD
        return Reading(texts, parsed, units, decided, scores, choices, identified.languages)

    def by_passages(self, reading: Reading) -> tuple[Passages, Decided]:
        """Each passage's own decision, even for a model that scores texts whole."""
        if self.by_passage:
            return reading.units, reading.decided
        passages = reading.parsed.sentences.windowed()
        return passages, self.decide(reading.parsed, passages.table)

    def decide(self, parsed: Parsed, table: NDArray, *, are_whole_texts: bool = False) -> Decided:
        """Score each row of a table of passages in its own language, and apply the blocked words."""
        if len(self.languages) == 1:
            return self._decide_in(0, parsed, table, are_whole_texts)
        # What no language reads may still hold a blocked word, so the first takes it.
        owners = table[:, LANGUAGE].clip(0)
        parts = [self._decide_in(number, parsed, table[owners == number], False) for number in np.unique(owners)]
        order = np.argsort(np.argsort(owners, kind="stable"))
        return Decided(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))

    def byte_ranges(self, parsed: Parsed) -> NDArray:
        """Where each of `all_tokens` stands. A blocked one takes in its signs, as "c++" does."""
        if self._blocked is None or parsed.blocked is None:
            return parsed.all_tokens.byte_ranges
        places = parsed.all_tokens.byte_ranges.copy()
        places[slice(None) if parsed.allowed is None else ~parsed.allowed] = self._blocked.byte_ranges(parsed.tokens)
        return places

    def _decide_in(self, number: int, parsed: Parsed, table: NDArray, are_whole_texts: bool) -> Decided:
        language = self.languages[number]
        if are_whole_texts and not len(language.scorer.word_keys):
            margins = language.scorer.margins(parsed.tokens)
            margins[table[:, LANGUAGE] == UNREAD] = np.nan
        else:
            margins = language.scorer.passage_margins(parsed.tokens, table, parsed.numbers[number])
        scores = language.calibration(margins)
        if parsed.blocked is not None:
            counts = np.cumsum(np.append(0, parsed.blocked))
            rows = np.flatnonzero(counts[table[:, STOP]] > counts[table[:, FIRST]])
            scores[rows] = np.nan_to_num(scores[rows])
            language.decision.force_flag(scores, rows)
        return Decided(margins, scores, language.decision.choose(scores))

    def _parse(self, texts: Packed, judge: bool) -> tuple[Parsed, Identified]:
        all_tokens = self.tokeniser(without_quotations(texts) if self.rules.ignore_quotes else texts)
        allowed = _matches(self._allowed, all_tokens)
        tokens = all_tokens if allowed is None else all_tokens.without(allowed)
        numbers, weights = zip(*[language.index.look_up(tokens.words) for language in self.languages], strict=True)
        if judge:
            identified = identify(sentences(tokens), np.stack(weights) if len(weights) > 1 else weights[0][None])
        else:
            identified = Identified(sentences(tokens), np.zeros(texts.count, np.int8), np.ones(texts.count, np.bool_))
        blocked = _matches(self._blocked, tokens)
        return Parsed(all_tokens, allowed, tokens, blocked, list(numbers), identified.passages), identified

    @cached_property
    def _allowed(self) -> WordList | None:
        return _word_list(self.rules.allow, self.tokeniser)

    @cached_property
    def _blocked(self) -> WordList | None:
        return _word_list(self.rules.block, self.tokeniser)

    @cached_property
    def _harmless_column(self) -> int:
        """Or -1 for independent labels."""
        return (self.decision.harmless_column or 0) if isinstance(self.decision, ClassDecision) else -1


@lru_cache(4)  # a server makes a pipeline for each request's thresholds
def _word_list(entries: tuple[str, ...], tokeniser: Tokeniser) -> WordList | None:
    return WordList(entries, tokeniser) if entries else None


def _matches(words: WordList | None, tokens: Tokens) -> NDArray | None:
    return matched if words and (matched := words.match(tokens)).any() else None


@kernel
def _take_worst(
    rows: NDArray, scores: NDArray, choices: NDArray, harmless: int, text_scores: NDArray, text_choices: NDArray
) -> None:
    """Each independent label's highest score; or, of classes, the scores of the passage least likely to be harmless."""
    for text in range(text_choices.size):
        worst, best = text_scores[text], NOT_JUDGED
        for column in range(worst.size):
            worst[column] = np.nan
        for row in range(np.uint64(rows[text]), np.uint64(rows[text + 1])):
            choice = choices[row]
            if choice == NOT_JUDGED:
                continue
            if harmless < 0 and best != NOT_JUDGED:
                best |= choice
                for column in range(worst.size):
                    worst[column] = max(worst[column], scores[row, column])
            elif best == NOT_JUDGED or (choice == harmless, scores[row, harmless]) < (
                best == harmless,
                worst[harmless],
            ):
                best = choice
                for column in range(worst.size):
                    worst[column] = scores[row, column]
        text_choices[text] = best
