"""Blending the examples' targets with the scores of an earlier, more cautious model.

Taught by the transformers alone, the network sees quiet abuse in about one polite sentence in a hundred, and so flags
most long posts. Release 0.1.0 misses quiet abuse but hardly ever errs that way, and their errors differ.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from comity.model.model import Model
from recipes.corpora import LABELS

_SAY = 0.35


def tempered(table: pd.DataFrame, earlier: Model) -> pd.DataFrame:
    # Its labels are measured from its own thresholds, which are low where Wikipedia has few cases.
    thresholds = logit([earlier.thresholds[label] for label in LABELS])
    theirs = logit(earlier.check_many(table.text, judge=False).scores.clip(1e-3, 1 - 1e-3)) - thresholds
    theirs[:, 0] = np.maximum(theirs[:, 0], theirs[:, LABELS.index("identity_attack")])
    blend = expit((1 - _SAY) * logit(table[LABELS].clip(0.005, 0.995)) + _SAY * theirs)
    # It knows too few threats to say which harm is one, but no kind of harm may outrank toxicity.
    blend["threat"] = table.threat
    for label in ("insult", "threat"):
        blend[label] = blend[label].clip(upper=blend.toxicity.fillna(1))
    return table.assign(**blend)
