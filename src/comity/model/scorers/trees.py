"""One scorer for random forests and boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays, require
from comity.compiled.jit import inlined, kernel
from comity.features.matrix import Matrix
from comity.features.vectoriser import Vectoriser
from comity.model.scorers.base import Evidence, Scorer
from comity.text.tokens import Tokens

LEAF = -1
_LONG_CHAIN = 3


class Trees(NamedTuple):
    """Nodes of all trees, each after its parent. The margin is `bias` plus the `values` of the leaves reached.

    A split sends a text to `children[node, 0]` if it lacks the column, to `[node, 1]` if its value is at
    most the threshold, and else to `[node, 2]`. Lacking is a case apart because XGBoost learns its side.
    """

    roots: NDArray
    columns: NDArray
    thresholds: NDArray
    children: NDArray
    values: NDArray
    bias: NDArray

    @classmethod
    def join(cls, trees: Sequence[tuple[NDArray, ...]], bias: NDArray) -> "Trees":
        """Join single trees, each given as its columns, thresholds, children and values."""
        roots = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])])
        children = np.concatenate([tree[2] + root for tree, root in zip(trees, roots, strict=True)])
        columns, thresholds, values = (np.concatenate([tree[field] for tree in trees]) for field in (0, 1, 3))
        return cls(
            roots.astype(np.int32),
            columns.astype(np.int32),
            thresholds.astype(np.float32),
            np.where(columns[:, None] == LEAF, 0, children).astype(np.int32),
            values.astype(np.float32),
            bias.astype(np.float32),
        )


@dataclass
class TreeScorer(Scorer):
    kind = "trees"

    vectoriser: Vectoriser
    trees: Trees
    importances: NDArray

    def __post_init__(self) -> None:
        self.outputs = len(self.trees.bias)
        self._walker = Walker(self.trees, self.vectoriser.width)

    def margins(self, tokens: Tokens) -> NDArray:
        return self._walker.margins(self.vectoriser.transform(tokens))

    def attribute(self, tokens: Tokens, output: int) -> NDArray:
        """Each split on a feature that the text has is credited with the change in the node's value."""
        trees, (bounds, columns, values, width) = self.trees, self.vectoriser.transform(tokens)
        columns, dense, credit = columns[: bounds[1]], np.zeros(width, np.float32), np.zeros(width)
        dense[columns] = values[: bounds[1]]
        _credit(trees.roots, trees.columns, trees.thresholds, trees.children, trees.values, output, dense, credit)
        return self.vectoriser.share_out(tokens, columns, credit[columns])

    def evidence(self) -> Evidence:
        """A character n-gram's importance goes to the commonest word that has it."""
        phrases, (words, columns) = self.vectoriser.phrases, self.vectoriser.word_columns()
        columns, first = np.unique(columns, return_index=True)
        totals = np.bincount(words[first], self.importances[columns], len(self.vectoriser.words.keys))
        values = np.where(phrases[:, 1] < 0, totals[phrases[:, 0]], self.importances[: len(phrases)])
        return Evidence(self.vectoriser.phrase_names(), values[:, None], "importance", signed=False)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        settings, arrays = self.vectoriser.state()
        return settings, arrays | self.trees._asdict() | {"importances": self.importances}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays) -> Self:
        vectoriser, bias = Vectoriser.restore(settings, arrays), arrays.get("bias", np.float32, None)
        columns = arrays.get("columns", np.int32, None, within=range(LEAF, vectoriser.width))
        nodes = range(len(columns))
        trees = Trees(
            arrays.get("roots", np.int32, None, within=nodes),
            columns,
            arrays.get("thresholds", np.float32, len(nodes)),
            arrays.get("children", np.int32, len(nodes), 3, within=nodes),
            arrays.get("values", np.float32, len(nodes), len(bias)),
            bias,
        )
        splits = np.flatnonzero(columns != LEAF)
        require((trees.children[splits] > splits[:, None]).all(), "a tree has a loop")
        return cls(vectoriser, trees, arrays.get("importances", np.float32, vectoriser.width))


class Walker:
    """Finds leaves without visiting every node on the way.

    A text lacks nearly every column, so it runs down a chain of "lacking" branches until a split on one of
    its own columns sends it elsewhere. For every long chain, the first such
    exit is found from the text's columns. Deep trees then cost little more than shallow ones.
    """

    def __init__(self, trees: Trees, width: int) -> None:
        chains, ends = np.full(len(trees.columns), -1, np.int32), np.empty(len(trees.columns), np.int32)
        count = _number_chains(trees.columns, trees.children, chains, ends)
        nodes = np.flatnonzero((chains >= 0) & (trees.columns != LEAF))
        nodes = nodes[np.argsort(trees.columns[nodes], kind="stable")]
        exits = np.stack(
            [nodes, chains[nodes], *(trees.children[nodes, side] != trees.children[nodes, 0] for side in (1, 2))],
            axis=1,
        )
        firsts = np.searchsorted(trees.columns[nodes], np.arange(width + 1))
        self._trees, self._width = trees, width
        self._index = chains, ends[:count].copy(), firsts, exits.astype(np.int32), trees.thresholds[nodes]

    def margins(self, matrix: Matrix) -> NDArray:
        margins = np.empty((matrix.height, len(self._trees.bias)), np.float32)
        scratch = np.zeros(self._width, np.float32), np.empty_like(self._index[1]), np.empty(margins.shape[1])
        _walk(*matrix[:3], *self._trees, *self._index, *scratch, margins)
        return margins


@kernel
def _number_chains(columns: NDArray, children: NDArray, chains: NDArray, ends: NDArray) -> int:
    """Give the nodes of each long chain its number, and note the leaf at which it `ends`."""
    count = 0
    for head in range(columns.size):
        if chains[head] >= 0:
            continue
        node, length = head, 0
        while columns[node] != LEAF and chains[node] < 0:
            node, length = children[node, 0], length + 1
        if length >= _LONG_CHAIN and columns[node] == LEAF:
            ends[count], node = node, head
            while columns[node] != LEAF:
                chains[node], node = count, children[node, 0]
            count += 1
    return count


@inlined
def _child(node: int, columns: NDArray, thresholds: NDArray, children: NDArray, dense: NDArray) -> int:
    value = dense[np.uint64(columns[node])]
    return children[node, np.uint64((value > 0) + ((value > 0) & (value > thresholds[node])))]


@kernel
def _walk(
    bounds: NDArray,
    text_columns: NDArray,
    text_values: NDArray,
    roots: NDArray,
    columns: NDArray,
    thresholds: NDArray,
    children: NDArray,
    values: NDArray,
    bias: NDArray,
    chains: NDArray,
    ends: NDArray,
    firsts: NDArray,
    exits: NDArray,
    exit_thresholds: NDArray,
    dense: NDArray,
    stops: NDArray,
    totals: NDArray,
    margins: NDArray,
) -> None:
    for row in range(len(margins)):
        for chain in range(ends.size):
            stops[chain] = ends[chain]
        for entry in range(bounds[row], bounds[row + 1]):
            column, value = text_columns[entry], text_values[entry]
            dense[column] = value
            for split in range(np.uint64(firsts[column]), np.uint64(firsts[column + 1])):
                leaves = exits[split, 3] if value > exit_thresholds[split] else exits[split, 2]
                chain = np.uint64(exits[split, 1])
                stops[chain] = min(stops[chain], exits[split, 0] if leaves else columns.size)
        for output in range(bias.size):
            totals[output] = bias[output]
        for root in roots:
            node = np.uint64(root)
            while columns[node] != LEAF:
                if chains[node] >= 0:
                    node = max(node, np.uint64(stops[chains[node]]))
                if columns[node] != LEAF:
                    node = np.uint64(_child(node, columns, thresholds, children, dense))
            for output in range(bias.size):
                totals[output] += values[node, output]
        for output in range(bias.size):
            margins[row, output] = totals[output]
        for entry in range(bounds[row], bounds[row + 1]):
            dense[text_columns[entry]] = 0


@kernel
def _credit(
    roots: NDArray,
    columns: NDArray,
    thresholds: NDArray,
    children: NDArray,
    values: NDArray,
    output: int,
    dense: NDArray,
    credit: NDArray,
) -> None:
    for root in roots:
        node = np.uint64(root)
        while columns[node] != LEAF:
            child = np.uint64(_child(node, columns, thresholds, children, dense))
            credit[columns[node]] += values[child, output] - values[node, output]
            node = child
