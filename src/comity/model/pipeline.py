"""The one path from texts to decisions. Scores, verdicts, passages and explanations are all views of its result."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.model.chain import Chain, Results
from comity.model.decision import NOT_JUDGED, Decision, take_worst
from comity.model.identifier import MAX_LANGUAGES, ONE_LANGUAGE, Identified, Identifier, entry_costs
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.rules import Hint, Rules, codes, settled
from comity.model.wordlists import WordList
from comity.text.packing import Packed
from comity.text.passages import FIRST, LANGUAGE, STOP, UNREAD, Passages, sentences
from comity.text.quotations import without_quotations
from comity.text.tokens import Tokeniser, Tokens

_MOST_HINTS = 256
"""Each needs a chain of its own, and a server's clients may send any number."""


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
    numbers: dict[int, NDArray]
    """For each language that occurs, each token's number in its scorer."""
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
    identifier: Identifier = ONE_LANGUAGE
    by_passage: bool = False
    rules: Rules = Rules()

    def __post_init__(self) -> None:
        if not 1 <= len(self.languages) <= MAX_LANGUAGES:
            raise SettingsError(f"A model reads from 1 to {MAX_LANGUAGES} languages.")
        if self.identifier.weights.shape[1] != len(self.languages) or self.languages[0].lexicon is None:
            raise SettingsError("The model cannot tell its languages apart.")
        if self.rules.block and not self.decision.can_flag:
            raise SettingsError("Blocked words need a model that knows its harmless class. Train with --harmless.")
        _ = self._allowed, self._blocked, self._costs  # a bad entry fails now, not at the first text

    @cached_property
    def decision(self) -> Decision:
        """The first language's. Those of the others differ from it only in their thresholds."""
        return self.languages[0].decision

    @property
    def lexicon(self) -> Lexicon:
        """The first language's."""
        assert self.languages[0].lexicon is not None
        return self.languages[0].lexicon

    def ruled(self, rules: Rules, decisions: list[Decision]) -> "Pipeline":
        pairs = zip(self.languages, decisions, strict=True)
        return replace(self, languages=tuple(language.deciding(own) for language, own in pairs), rules=rules)

    def read(self, texts: Packed, *, judge: bool = True, language: Hint = None) -> Reading:
        """`language` replaces the rules' hint. Without `judge`, what is not read goes to the first language."""
        costs = self._costs if language is None else self._costs_of(codes(language))
        parsed, identified = self._parse(texts, costs, judge)
        if self.by_passage:
            units = identified.passages.windowed()
        else:
            units = Passages.whole(parsed.tokens.rows)
            units.table[:, LANGUAGE] = identified.languages
        decided = self.decide(parsed, units.table, are_whole_texts=not self.by_passage)

        results = Results.empty(texts.count, decided.scores.shape[1])
        results = results._replace(languages=identified.languages, is_read=identified.is_read)
        take_worst(units.rows, decided.scores, decided.choices, self.decision.worst_by, results.scores, results.choices)
        self._withhold(results, texts)
        return Reading(texts, parsed, units, decided, results.scores, results.choices, results.languages)

    def results(self, texts: Packed, *, language: Hint = None) -> Results | Reading:
        """The scores, choices and languages of `read`, and as a rule no more than those, which is quicker."""
        language = settled(language)
        if (chain := self.chain(language)) and (results := chain.many(texts)):
            self._withhold(results, texts)
            return results
        return self.read(texts, language=language)

    def chain(self, hint: tuple[str, ...] | None) -> Chain | None:
        """None unless networks read passages, and nothing needs Python between the kernels."""
        if hint is None:
            return self._chain
        if self._chain and hint not in self._hinted_chains and len(self._hinted_chains) < _MOST_HINTS:
            self._hinted_chains[hint] = Chain(self.tokeniser, self.languages, self.identifier, self._costs_of(hint))
        return self._hinted_chains.get(hint)

    def by_passages(self, reading: Reading) -> tuple[Passages, Decided]:
        """Each passage's own decision, even for a model that scores texts whole."""
        if self.by_passage:
            return reading.units, reading.decided
        passages = reading.parsed.sentences.windowed()
        return passages, self.decide(reading.parsed, passages.table)

    def decide(self, parsed: Parsed, table: NDArray, *, are_whole_texts: bool = False) -> Decided:
        """Score each row of a table of passages in its own language, and apply the blocked words."""
        if len(parsed.numbers) == 1:
            return self._decide_in(0, parsed, table, are_whole_texts)
        if len(parsed.numbers) == 2 and (table[:, LANGUAGE] == (only := max(parsed.numbers))).all():
            return self._decide_in(only, parsed, table, are_whole_texts)
        # The first language passes over the others' rows. It keeps the unread, which may hold a blocked word.
        foreign, own = np.flatnonzero(table[:, LANGUAGE] > 0), table.copy()
        own[foreign, LANGUAGE], owners = UNREAD, table[foreign, LANGUAGE]
        decided = self._decide_in(0, parsed, own, False)
        for number in list(parsed.numbers)[1:]:
            rows = foreign[owners == number]
            for column, part in zip(decided, self._decide_in(number, parsed, table[rows], False), strict=True):
                column[rows] = part
        return decided

    def byte_ranges(self, parsed: Parsed) -> NDArray:
        """Where each of `all_tokens` stands. A blocked one takes in its signs, as "c++" does."""
        if self._blocked is None or parsed.blocked is None:
            return parsed.all_tokens.byte_ranges
        places = parsed.all_tokens.byte_ranges.copy()
        places[slice(None) if parsed.allowed is None else ~parsed.allowed] = self._blocked.byte_ranges(parsed.tokens)
        return places

    def _withhold(self, results: Results, texts: Packed) -> None:
        """Harm that is found wins. Failing that, a text with a part unread is not judged."""
        scores, choices, languages, is_read = results
        if not is_read.all():
            is_unjudged = ~(is_read | (self.decision.is_harmful(choices) & self.decision.can_flag))
            scores[is_unjudged], choices[is_unjudged], languages[is_unjudged] = np.nan, NOT_JUDGED, UNREAD
        if (missing := texts.missing) is not None:
            scores[missing], choices[missing], languages[missing] = np.nan, NOT_JUDGED, UNREAD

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

    def _parse(self, texts: Packed, costs: NDArray, judge: bool) -> tuple[Parsed, Identified]:
        all_tokens = self.tokeniser(without_quotations(texts) if self.rules.ignore_quotes else texts)
        allowed = _matches(self._allowed, all_tokens)
        tokens = all_tokens if allowed is None else all_tokens.without(allowed)
        numbers = {}
        numbers[0], weights = self.languages[0].index.look_up(tokens.words)
        if judge or len(self.languages) > 1:
            identified = self.identifier(sentences(tokens), tokens.words, weights, costs)
        else:
            identified = Identified(sentences(tokens), np.zeros(texts.count, np.int8), np.ones(texts.count, np.bool_))
        if not judge:
            for column in (identified.passages.table[:, LANGUAGE], identified.languages):
                column[column == UNREAD] = 0
            identified.is_read[:] = True
        for number in range(1, identified.found.bit_length()):
            if identified.found >> number & 1:
                # A whole text is scored in its main language, whatever its passages are in.
                own = (identified.passages.table, number) if self.by_passage else (Passages.whole(tokens.rows).table, 0)
                numbers[number] = self.languages[number].scorer.vocabulary.numbers(tokens.words, tokens.rows, *own)
        blocked = _matches(self._blocked, tokens)
        return Parsed(all_tokens, allowed, tokens, blocked, numbers, identified.passages), identified

    @cached_property
    def _costs(self) -> NDArray:
        return self._costs_of(self.rules.languages)

    def _costs_of(self, hint: tuple[str, ...]) -> NDArray:
        """What the identifier charges for each language, given the likely ones."""
        known = [language.code for language in self.languages]
        if unknown := [code for code in hint if code not in known and known != [None]]:
            raise SettingsError(f"The model does not read {unknown[0]!r}. It reads: {', '.join(filter(None, known))}.")
        return entry_costs(len(known), tuple(known.index(code) for code in hint if code in known))

    @cached_property
    def _allowed(self) -> WordList | None:
        return _word_list(self.rules.allow, self.tokeniser)

    @cached_property
    def _blocked(self) -> WordList | None:
        return _word_list(self.rules.block, self.tokeniser)

    @cached_property
    def _chain(self) -> Chain | None:
        needs_python = self.rules.allow or self.rules.block or self.rules.ignore_quotes or self.tokeniser.pattern
        if needs_python or not self.by_passage or any(own.scorer.kind != "network" for own in self.languages):
            return None
        return Chain(self.tokeniser, self.languages, self.identifier, self._costs)

    @cached_property
    def _hinted_chains(self) -> dict[tuple[str, ...], Chain]:
        return {}


@lru_cache(4)  # a server makes a pipeline for each request's thresholds
def _word_list(entries: tuple[str, ...], tokeniser: Tokeniser) -> WordList | None:
    return WordList(entries, tokeniser) if entries else None


def _matches(words: WordList | None, tokens: Tokens) -> NDArray | None:
    return matched if words and (matched := words.match(tokens)).any() else None
