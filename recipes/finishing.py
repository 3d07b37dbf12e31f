"""From a trained network to a model: calibration and thresholds, set on a mix of communities."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from comity import __version__
from comity.model.calibration import Calibration
from comity.model.decision import GradedDecision
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.model import Model
from comity.model.pipeline import Pipeline
from comity.model.scorers.base import Scorer
from comity.text.tokens import Tokeniser
from comity.training.metrics import Measure
from comity.training.tuning import calibrate, tune_thresholds
from recipes.corpora import JIGSAW, LABELS
from recipes.student import IMPLICATIONS, TOXICITY

_ROWS_EACH, _FALSE_ALARMS = 4000, 0.025
_CLEAR_CUT = "wikipedia|github_incivility|politeness|identity_sentences|seed"
"""Where a harmless label can be taken at its word. The other corpora pass much that is rude."""
_DECISION = GradedDecision(
    labels=tuple(LABELS),
    aliases=JIGSAW,
    verdicts=(("identity_attack", "hate"), ("toxicity", "offensive")),
    advisory=("profanity",),
)


def uncalibrated(scorer: Scorer, lexicon: Lexicon) -> Model:
    return _model(scorer, lexicon, Calibration.plain(False, len(LABELS)), {})


def finished(scorer: Scorer, lexicon: Lexicon, rows: pd.DataFrame) -> Model:
    mix = _mix(rows[(rows.split == "dev") & rows[LABELS].notna().any(axis=1)])
    scores = _model(scorer, lexicon, Calibration.plain(False, len(LABELS)), {}).check_many(mix.text, judge=False).scores
    margins, targets = logit(scores.clip(1e-6, 1 - 1e-6)), mix[LABELS].to_numpy(np.float32)
    calibration = replace(calibrate(margins, targets, False, 1.0), implications=IMPLICATIONS)
    return _model(scorer, lexicon, calibration, _thresholds(calibration(margins), mix))


def _mix(rows: pd.DataFrame) -> pd.DataFrame:
    """Equally many rows from each community, so that no one's standards become the model's. The seeds are one."""
    return rows.groupby(rows.source.str.split().str[0]).sample(_ROWS_EACH, replace=True, random_state=0)


def _thresholds(scores: NDArray, mix: pd.DataFrame) -> dict[str, float]:
    """Toxicity's is set by its false alarms, and the others for the fewest mistakes.

    No kind of toxicity flags below toxicity's own threshold, so `hate` never comes with a low one.
    """
    harmless = ((mix.toxicity < 0.5) & mix.source.str.match(_CLEAR_CUT)).to_numpy()
    toxicity = round(float(np.quantile(scores[harmless, TOXICITY], 1 - _FALSE_ALARMS)), 2)
    tuned = tune_thresholds(scores, mix[LABELS].to_numpy(np.float32), _DECISION, Measure("accuracy")).thresholds
    return (
        tuned | {"toxicity": toxicity} | {LABELS[kind]: max(tuned[LABELS[kind]], toxicity) for kind, _ in IMPLICATIONS}
    )


def _model(scorer: Scorer, lexicon: Lexicon, calibration: Calibration, thresholds: dict[str, float]) -> Model:
    language = Language(
        code="en",
        lexicon=lexicon,
        scorer=scorer,
        calibration=calibration,
        decision=replace(_DECISION, thresholds=thresholds),
    )
    provenance = {"learner": "network", "data": {"source": "public corpora: see the model card"}, "comity": __version__}
    return Model(Pipeline(tokeniser=Tokeniser(), languages=(language,), by_passage=True), provenance)
