"""comity as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from comity.datasets.dataset import Dataset
from comity.model.decision import Decision, LabelDecision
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`y` has a class or a share of raters per text, or a column per label in which NaN is unknown.

        Texts with the same value in `groups` stay together in the folds that calibrate the model.
        """
        data = Dataset.of(X, y, harmless=self.harmless, weights=sample_weight, groups=groups)
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options = TrainingOptions.of(**{name: given[name] for name in given if name not in ("harmless", "threads")})
        self.model_ = Fitter(data, self.threads).fit(options)
        self.classes_ = np.array(self.model_.decision.label_values)
        if isinstance(self.model_.decision, LabelDecision) and len(self.classes_) == 2:
            # scikit-learn takes two names for two classes, and would score one column. This is its multi-output form.
            self.classes_ = np.array([[0, 1], [0, 1]])
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Shape (texts, classes), ordered as `model_.labels`. Only a missing text gets NaN, whatever its language."""
        return self._verdicts(X).scores

    def decision_function(self, X: Any) -> NDArray:
        """Log odds, less those of the threshold: above 0 where a label is predicted.

        Two classes give one value per text, in favour of the second. More give each class's plain log odds.
        """
        verdicts = self._verdicts(X)
        odds = _log_odds(verdicts.scores)
        by_language = [_beyond_thresholds(odds, own.decision) for own in self.model_.pipeline.languages]
        return np.stack(by_language)[verdicts.language_numbers, np.arange(len(odds))]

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


def _beyond_thresholds(odds: NDArray, decision: Decision) -> NDArray:
    if isinstance(decision, LabelDecision):
        return odds - _log_odds(np.array([decision.thresholds.get(label, 0.5) for label in decision.labels]))
    if len(decision.labels) > 2:
        return odds
    label, threshold = next(iter(decision.thresholds.items()), (decision.labels[1], 0.5))
    column = decision.column(label)
    return (2 * column - 1) * (odds[:, column] - _log_odds(np.array(threshold)))


def _log_odds(probabilities: NDArray) -> NDArray:
    """Of float32 values, as the decision compares them. Finite, as scikit-learn's metrics need."""
    return logit(probabilities.astype(np.float32).astype(np.float64).clip(1e-40, 1 - 1e-8))
