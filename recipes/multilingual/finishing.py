"""Setting a language's scores on the English scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from comity.model.languages import Language
from comity.model.model import Model
from comity.model.scorers.network import NetworkScorer
from comity.text.corpus import Corpus
from comity.training.learners.network.trainer import Trainer
from recipes.student import TOXICITY

_FALSE_ALARMS, _ROWS_EACH = 0.06, 2000


def language(english: Model, scorer: NetworkScorer, development: pd.DataFrame) -> Language:
    """English's calibration, shifted until its thresholds flag a set share of this language's harmless comments.

    So a score means the same in every language, whatever share of a corpus is toxic. Each corpus has an equal say.
    """
    harmless = development[development.toxicity < 0.1]
    harmless = harmless.groupby(harmless.source.str.split().str[0]).sample(_ROWS_EACH, replace=True, random_state=0)
    corpus = Corpus.of(harmless.text, english.tokeniser, by_passage=True)
    margins = Trainer(scorer.weights.dequantised(), scorer.words, corpus).margins(np.arange(len(corpus)))
    calibration = english.calibration
    usual = np.quantile(calibration(margins)[:, TOXICITY], 1 - _FALSE_ALARMS)
    shift = float(logit(english.thresholds["toxicity"]) - logit(usual))
    calibration = replace(calibration, shift=tuple(own + shift for own in calibration.shift))
    return Language(
        code=development.language.iloc[0], scorer=scorer, calibration=calibration, decision=english.decision
    )
