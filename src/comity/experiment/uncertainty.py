"""95% intervals, by the Bayesian bootstrap (Rubin 1981). Its prior keeps six right answers from proving perfection."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import betaincinv

from comity.datasets.dataset import Dataset
from comity.experiment.tables import Estimate
from comity.training.metrics import HITS, MISSES, OUTCOMES

_DRAWS, _MOST_BLOCKS = 1000, 1000


class Bootstrap:
    """Draws of a random weight for each row. A group's rows move together, since they are not independent.

    Many rows are dealt into blocks at random, which keeps the spread of their sums and fixes the cost.
    """

    def __init__(self, data: Dataset, seed: int) -> None:
        units = np.arange(len(data)) if data.per_row.group is None else data.units
        self.weights, self._random = data.weights, np.random.default_rng(seed)
        self._blocks = self._random.permutation(units.max() + 1)[units] % _MOST_BLOCKS
        self._draws = self._random.exponential(size=(self._blocks.max() + 1, _DRAWS))

    def totals(self, cells: NDArray, size: int, rows: NDArray | slice = slice(None)) -> NDArray:
        """The weight in each of `size` cells, given the cell of each of these rows: (draws, size)."""
        sums = coo_array((self.weights[rows], (cells, self._blocks[rows])), (size, len(self._draws)))
        return (sums.tocsr() @ self._draws).T

    def tallies(self, cases: NDArray, rows: NDArray | slice = slice(None)) -> NDArray:
        """Of the outcomes of these rows: (draws, labels, 4)."""
        return np.stack([self.totals(column, OUTCOMES + 1, rows)[:, :OUTCOMES] for column in cases.T], axis=1)

    def imagined(self, rows: float, shape: tuple[int, ...]) -> NDArray:
        """A prior: the weight of about so many rows of the average weight. Half a row for each outcome is Jeffreys'."""
        return self._random.gamma(rows, self.weights.mean(), shape)

    def for_each_label(self, tallies: NDArray) -> NDArray:
        """Tallies with a prior for figures of one label."""
        return tallies + self.imagined(0.5, tallies.shape)

    def for_all_labels(self, tallies: NDArray) -> NDArray:
        """Tallies with one prior shared among the labels that occur, for figures that average them."""
        occurs = (tallies[0, :, HITS] + tallies[0, :, MISSES] > 0)[:, None]
        return tallies + occurs * self.imagined(0.5 / max(occurs.sum(), 1), tallies.shape)


def estimate(value: NDArray | float, draws: NDArray) -> Estimate:
    """The central 95% of the draws, widened to hold the value."""
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return Estimate(float(value), min(low, float(value)), max(high, float(value)))


def rate(happened: NDArray, weights: NDArray, risk: float = 0.05) -> Estimate:
    """A weighted share with Jeffreys' interval, on as many rows as the weights are worth (Kish 1965)."""
    share, size = float(np.average(happened, weights=weights)), weights.sum() ** 2 / (weights @ weights)
    low, high = betaincinv(share * size + 0.5, (1 - share) * size + 0.5, [risk / 2, 1 - risk / 2]).tolist()
    return Estimate(share, min(low, share), max(high, share))
