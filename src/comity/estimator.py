"""comity as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from comity.datasets.dataset import Dataset
from comity.model.verdict import Verdicts
from comity.training.fitter import Fitter
from comity.training.options import TrainingOptions


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Learns classes, or several labels at once, from raw texts.

    An option left at None takes the learner's default; docs/training.md explains each. `params` holds the
    learner's own parameters, of which `C` and `alpha` can also be given directly. The fitted `model_` can
    explain and be saved.

    >>> texts = ["thanks a lot", "thanks, friend", "you fool", "what a fool"]
    >>> TextClassifier().fit(texts, ["ok", "ok", "rude", "rude"]).predict(["such a fool"]).tolist()
    ['rude']
    """

    def __init__(
        self,
        learner: str | None = None,
        *,
        start_from: Any = None,
        weighting: str | None = None,
        ngrams: Any = None,
        char_ngrams: Any = None,
        min_df: int | None = None,
        stop_words: Any = None,
        lemmas: bool | str | None = None,
        token_pattern: str | None = None,
        keep_accents: bool | None = None,
        class_weight: Any = None,
        undersample: float | None = None,
        textbook: bool | None = None,
        measure: str | None = None,
        folds: int | None = None,
        C: float | None = None,
        alpha: float | None = None,
        params: dict[str, Any] | None = None,
        seed: int | None = None,
        harmless: Any = None,
        threads: int | None = None,
    ) -> None:
        self.learner = learner
        self.start_from = start_from
        self.weighting = weighting
        self.ngrams = ngrams
        self.char_ngrams = char_ngrams
        self.min_df = min_df
        self.stop_words = stop_words
        self.lemmas = lemmas
        self.token_pattern = token_pattern
        self.keep_accents = keep_accents
        self.class_weight = class_weight
        self.undersample = undersample
        self.textbook = textbook
        self.measure = measure
        self.folds = folds
        self.C = C
        self.alpha = alpha
        self.params = params
        self.seed = seed
        self.harmless = harmless
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has a class per text, or a column per label in which NaN is unknown."""
        data = Dataset.of(X, y, harmless=self.harmless, weights=sample_weight)
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options = TrainingOptions.of(**{name: given[name] for name in given if name not in ("harmless", "threads")})
        self.model_ = Fitter(data, self.threads).fit(options)
        self.classes_ = np.array(self.model_.decision.label_values)
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Shape (texts, classes), in the order of `classes_`. Only a missing text gets NaN, whatever its language."""
        return self._verdicts(X).scores

    def predict(self, X: Any) -> NDArray:
        """Classes by the stored thresholds (None for a missing text), or a 0/1 column per label."""
        verdicts = self._verdicts(X)
        predictions, is_missing = verdicts.decision.as_targets(verdicts.choices), ~verdicts.judged
        return np.where(is_missing, np.array(None), predictions.T).T if is_missing.any() else predictions

    def _verdicts(self, texts: Any) -> Verdicts:
        check_is_fitted(self)
        return self.model_.check_many(texts, self.threads, judge=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags
