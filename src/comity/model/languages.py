"""How a model reads one language."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

from comity.model.calibration import Calibration
from comity.model.decision import Decision
from comity.model.lexicon import Lexicon, WordIndex
from comity.model.scorers.base import Scorer


@dataclass(frozen=True, kw_only=True, eq=False)
class Language:
    """`code` is of ISO 639-1, if it is known. Only a model's first language has a `lexicon`."""

    code: str | None
    lexicon: Lexicon | None = None
    scorer: Scorer
    calibration: Calibration
    decision: Decision

    @cached_property
    def index(self) -> WordIndex:
        assert self.lexicon is not None
        return WordIndex(self.lexicon, self.scorer.word_keys)

    def deciding(self, decision: Decision) -> "Language":
        """With other thresholds, and the same index if that has been built."""
        changed = copy(self)
        object.__setattr__(changed, "decision", decision)
        return changed
