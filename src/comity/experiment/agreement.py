"""Whether a model errs where the raters disagreed."""

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.experiment.tables import Table
from comity.training.metrics import ratio


def by_agreement(data: Dataset, is_wrong: NDArray) -> list[Table]:
    def mean(values: NDArray, rows: NDArray) -> float:
        return float(ratio(values[rows] @ data.weights[rows], data.weights[rows].sum()))

    tables = []
    if (agreement := data.per_row.agreement) is not None:
        bands = {"under 60%": (0, 0.6), "60% to 79%": (0.6, 0.8), "80% to 99%": (0.8, 1), "unanimous": (1, 2)}
        members = {name: (low - 1e-9 <= agreement) & (agreement < high - 1e-9) for name, (low, high) in bands.items()}
        rows = [
            {"raters agreeing": name, "texts": int(rows.sum()), "error rate": mean(is_wrong, rows)}
            for name, rows in members.items()
            if rows.any()
        ]
        tables.append(Table("Errors by rater agreement", rows))
    if (summed := data.per_row.summed) is not None:
        rows = [
            {
                "prediction": name,
                "texts": int(rows.sum()),
                "mean summed score": mean(summed, rows),
                "mean distance from zero": mean(np.abs(summed), rows),
            }
            for name, rows in (("right", ~is_wrong), ("wrong", is_wrong))
            if rows.any()
        ]
        tables.append(Table("Raters' summed scores", rows))
    return tables
