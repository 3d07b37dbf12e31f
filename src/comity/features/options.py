"""Which features to make."""

from dataclasses import dataclass
from typing import Literal, get_args

from comity.errors import SettingsError

Weighting = Literal["counts", "tfidf", "log-tfidf"]
MAX_WORD_NGRAM, MAX_CHAR_NGRAM = 3, 8


@dataclass(frozen=True)
class FeatureOptions:
    """Ranges include both ends. Character n-grams are taken from each word, with a space on either side.

    TF-IDF scales the word and the character features to unit length, each on their own; "log-tfidf"
    first replaces a count by 1 + ln(count). `lemmas` is a language code.
    """

    weighting: Weighting = "log-tfidf"
    ngrams: tuple[int, int] = (1, 2)
    char_ngrams: tuple[int, int] | None = (3, 4)
    min_df: int = 2
    stop_words: tuple[str, ...] = ()
    lemmas: str | None = None

    def __post_init__(self) -> None:
        if self.weighting not in get_args(Weighting):
            raise SettingsError(f"weighting must be one of {', '.join(get_args(Weighting))}; got {self.weighting!r}.")
        for name, largest in (("ngrams", MAX_WORD_NGRAM), ("char_ngrams", MAX_CHAR_NGRAM)):
            sizes = getattr(self, name)
            if sizes is not None and not 1 <= sizes[0] <= sizes[1] <= largest:
                raise SettingsError(f"{name} must be a range within 1 to {largest}; got {sizes[0]} to {sizes[1]}.")
        if self.min_df < 1:
            raise SettingsError(f"min_df is a number of texts, 1 or more; got {self.min_df}.")
