"""The network's arithmetic. One scratch array serves a call, as each costs as much to pass as a few words to score."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled import lanes
from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.lanes import FEW_LANES, INT_LANES, LANES
from comity.compiled.machine import fence, flat, prefetch, trailing_zeros
from comity.features.subwords import MAX_SUBWORDS, SCRATCH_BYTES, subwords
from comity.text.passages import CONTINUES, FIRST, LANGUAGE, STOP, UNREAD
from comity.text.scanner import SPELLING

WIDEST = 2 * LANES
IN_ORDER = np.empty(0, np.int32)
"""As the tokens that are `chosen`: all of them."""
CONTEXT = 6
"""How many tokens on each side are a word's neighbourhood."""
_DOUBT = 2.0
"""Taken off margins before they are compared as probabilities, so that strong words stand out from mild ones."""
_AHEAD = 80
"""How many tokens it takes to read while a rare word comes from memory."""
_BATCH = 16
"""Unknown words are encoded so many at a time, so that fetching their pieces from memory overlaps."""

# Where each part of the scratch begins. The inputs of a layer follow them.
_CELLS, _TOTALS, _STATE, _PEAKS, _LATEST_PEAKS, _BUCKETS, _COUNTS, _UNKNOWN, _SKELETON, SCRATCH = np.cumsum(
    [
        0,
        _BATCH * WIDEST // 2,
        2 * WIDEST,
        *[WIDEST // 2] * 3,
        _BATCH * MAX_SUBWORDS,
        _BATCH,
        _BATCH,
        -SCRATCH_BYTES // 64 * -16,
    ]
).tolist()


@inlined
def _layer(weights: NDArray, bias: NDArray, inputs: NDArray, first: int, count: int, out: NDArray) -> None:
    """`out = inputs[first:count] @ weights[first:count] + bias`."""
    for column in range(0, bias.size, INT_LANES):
        # Two sums in turn, or each step would wait for the one before.
        totals, others, start = lanes.load(bias, column), lanes.no_totals(), column * count
        for row in range(first, count - 2, 4):
            totals = lanes.add_pair_products(weights, start + row * INT_LANES, inputs, row, totals)
            others = lanes.add_pair_products(weights, start + (row + 2) * INT_LANES, inputs, row + 2, others)
        if (count - first) % 4:
            totals = lanes.add_pair_products(weights, start + (count - 2) * INT_LANES, inputs, count - 2, totals)
        lanes.store(out, column, lanes.add_totals(totals, others))


@helper
def _encode(
    count: int,
    first: int,
    marks: NDArray,
    letters: NDArray,
    by_character: bool,
    vectors: NDArray,
    weights: NDArray,
    bias: NDArray,
    scratch: NDArray,
    cells: NDArray,
) -> None:
    """The gates and pushes of the words that the scratch lists as unknown.

    A word's own vector is in the scratch's inputs, unless `first` skips past it.
    """
    rows, width = weights.size // bias.size, vectors.shape[1]
    skeleton, inputs = flat(scratch[_SKELETON:SCRATCH], np.uint8), flat(scratch[SCRATCH:], np.int16)
    for index in range(count):
        word, buckets = scratch[_UNKNOWN + index], scratch[_BUCKETS + index * MAX_SUBWORDS :]
        start, end = np.int64(marks[word, SPELLING]), np.int64(marks[word + 1, SPELLING])
        found = scratch[_COUNTS + index] = subwords(
            letters, start, end, len(vectors) - LANES // width, by_character, skeleton, buckets
        )
        for bucket in buckets[:found]:
            prefetch(vectors, bucket * width)

    totals, pieces = scratch[_TOTALS:_STATE], inputs[rows - width : rows]
    sums = flat(totals, np.int16)
    for index in range(count):
        found = scratch[_COUNTS + index]
        for column in range(0, width, FEW_LANES):
            total = lanes.few_zeros()
            for bucket in scratch[_BUCKETS + index * MAX_SUBWORDS :][:found]:
                total = lanes.add_saturating(total, lanes.load_few(vectors, bucket * width + column))
            lanes.store(sums, column, total)
        scale = np.float32(4 / math.sqrt(max(found, 1)))
        for column in range(width):
            pieces[column] = np.int32(np.rint(scale * np.float32(sums[column])))
        _layer(weights, bias, inputs, first, rows, totals)
        for column in range(0, bias.size, INT_LANES):
            lanes.store(cells, index * bias.size + column, lanes.to_bytes(lanes.load(totals, column), 13))


@helper
def _encode_known(
    word: int,
    marks: NDArray,
    letters: NDArray,
    own: NDArray,
    by_character: bool,
    vectors: NDArray,
    weights: NDArray,
    bias: NDArray,
    scratch: NDArray,
    cells: NDArray,
) -> None:
    inputs = flat(scratch[SCRATCH:], np.int16)
    for column in range(own.shape[1]):
        inputs[column] = 4 * own[word, column]
    scratch[_UNKNOWN] = word
    cell = cells[word * bias.size :]
    _encode(np.int64(1), np.int64(0), marks, letters, by_character, vectors, weights, bias, scratch, cell)


@kernel
def encode_all(
    marks: NDArray,
    letters: NDArray,
    own: NDArray,
    by_character: bool,
    vectors: NDArray,
    weights: NDArray,
    bias: NDArray,
    scratch: NDArray,
    cells: NDArray,
) -> None:
    for word in range(len(own)):
        _encode_known(word, marks, letters, own, by_character, vectors, weights, bias, scratch, cells)


@inlined
def _list_unknown(
    numbers: NDArray, chosen: NDArray, token: int, stop: int, known: int, scratch: NDArray
) -> tuple[int, int]:
    """List a batch of unknown words in the scratch. Return how many, and the token where the search ended."""
    count = 0
    while count < _BATCH and token < stop:
        if token + INT_LANES <= numbers.size:
            skipped = trailing_zeros(~lanes.below(lanes.load(numbers, token), known))
            token += skipped
            if skipped == INT_LANES or token >= stop:
                continue
        scratch[np.uint64(_UNKNOWN + count)] = chosen[np.uint64(token)] if chosen.size else token
        count, token = count + (np.uint32(numbers[np.uint64(token)]) >= known), token + 1
    return count, min(token, stop)


@inlined
def _advance(state: Any, cells: NDArray, offset: int, channels: int) -> Any:
    """States are in 256ths, gates and pushes in 128ths. Saturation is the clip at one."""
    push = lanes.add_saturating(lanes.shift_left(lanes.load(cells, offset + channels), 8), 64)
    total = lanes.add_saturating(lanes.multiply(state, lanes.load(cells, offset)), push)
    return lanes.maximum(lanes.shift_right(total, 7), 0)


@inlined
def _recur(
    numbers: NDArray, start: int, stop: int, cells: NDArray, known: int, channels: int, used: int, scratch: NDArray
) -> int:
    """Read some tokens into the scratch's state and its latest peaks. Return how many unknown words are `used` now.

    The loop makes no call, or the state could not stay in registers.
    """
    states, latest = flat(scratch[_STATE:_PEAKS], np.int16), flat(scratch[_LATEST_PEAKS:_BUCKETS], np.int16)
    fresh, size, last, unknown = flat(scratch[_CELLS:_TOTALS], np.int8), 2 * channels, numbers.size - 1, used
    for column in range(0, channels, LANES):
        state, peak, unknown = lanes.load(states, column), lanes.load(latest, column), used
        for token in range(start, stop):
            # Within the array: fetching from an unmapped address costs a walk of the page tables.
            ahead = min(numbers[np.uint64(min(token + _AHEAD, last))], known - 1) * size + column
            prefetch(cells, ahead)
            prefetch(cells, ahead + channels)
            number = np.int64(np.uint32(numbers[np.uint64(token)]))
            if number < known:
                state = _advance(state, cells, number * size + column, channels)
            else:
                state, unknown = _advance(state, fresh, unknown * size + column, channels), unknown + 1
            peak = lanes.maximum(peak, state)
        lanes.store(states, column, state)
        lanes.store(latest, column, peak)
    return unknown


@kernel
def score(
    passages: NDArray,
    chosen: NDArray,
    numbers: NDArray,
    marks: NDArray,
    letters: NDArray,
    cells: NDArray,
    is_ready: NDArray,
    own_marks: NDArray,
    own_letters: NDArray,
    own: NDArray,
    by_character: bool,
    vectors: NDArray,
    cell_weights: NDArray,
    cell_bias: NDArray,
    hidden_weights: NDArray,
    hidden_bias: NDArray,
    output_weights: NDArray,
    output_bias: NDArray,
    scratch: NDArray,
    margins: NDArray,
) -> None:
    """`is_ready` says which known words have their `cells` yet. It is empty if all do."""
    channels, known = cell_bias.size // 2, cells.size // cell_bias.size
    # Vectors that straddle cache lines cost twice as much to store.
    scratch = scratch[-np.int64(scratch.ctypes.data) % 64 // 4 :]
    word_size = cell_weights.size // cell_bias.size - vectors.shape[1]
    states, peaks = flat(scratch[_STATE:_PEAKS], np.int16), flat(scratch[_PEAKS:_LATEST_PEAKS], np.int16)
    latest, fresh = flat(scratch[_LATEST_PEAKS:_BUCKETS], np.int16), flat(scratch[_CELLS:_TOTALS], np.int8)
    hidden = scratch[SCRATCH : SCRATCH + hidden_bias.size]
    for row in range(len(passages) if is_ready.size else 0):
        for token in range(passages[row, FIRST], passages[row, FIRST if passages[row, LANGUAGE] == UNREAD else STOP]):
            word = np.int64(np.uint32(numbers[np.uint64(token)]))
            if word < known and not is_ready[np.uint64(word)]:
                _encode_known(
                    word, own_marks, own_letters, own, by_character, vectors, cell_weights, cell_bias, scratch, cells
                )
                # Two threads may both encode a word, with one result; but none may read it half done.
                fence()
                is_ready[word] = True
    fence()
    # Tokens up to `done` have been read, and unknown words up to `encoded` are ready. No passage before `reach` is
    # unread, and none is left out, so no word is encoded in vain.
    done = encoded = used = reach = 0
    for row in range(len(passages)):
        first, stop = np.int64(passages[row, FIRST]), np.int64(passages[row, STOP])
        if passages[row, LANGUAGE] == UNREAD:
            for output in range(output_bias.size):
                margins[row, output] = np.nan
            continue
        reach = max(reach, row + 1)
        while (
            reach < len(passages)
            and passages[reach, LANGUAGE] != UNREAD
            and passages[reach, FIRST] <= passages[reach - 1, STOP]
        ):
            reach += 1
        # Windows overlap, but no token is read twice: the peaks of the shared part are kept for the next one.
        for column in range(0, channels, LANES):
            if not (passages[row, CONTINUES] and row and first <= done):
                lanes.store(states, column, lanes.zeros())
            lanes.store(peaks, column, lanes.load(latest, column) if first < done else lanes.zeros())
        done = max(first, done)
        overlap = np.int64(passages[row + 1, FIRST]) if row + 1 < len(passages) else stop
        while done < stop:
            end = overlap if done < overlap < stop else stop
            for column in range(0, channels, LANES):
                lanes.store(latest, column, lanes.zeros())
            while done < end:
                if encoded <= done:
                    count, encoded = _list_unknown(
                        numbers, chosen, done, np.int64(passages[reach - 1, STOP]), known, scratch
                    )
                    used = 0
                    _encode(
                        count, word_size, marks, letters, by_character, vectors, cell_weights, cell_bias, scratch, fresh
                    )
                used = _recur(numbers, done, min(end, encoded), cells, known, channels, used, scratch)
                done = min(end, encoded)
            for column in range(0, channels, LANES):
                lanes.store(peaks, column, lanes.maximum(lanes.load(peaks, column), lanes.load(latest, column)))

        _layer(hidden_weights, hidden_bias, peaks, np.int64(0), channels, hidden)
        for unit in range(0, hidden.size, INT_LANES):
            units = lanes.load(hidden, unit)
            for output in range(output_bias.size):
                total = lanes.rectified_dot(output_weights, output * hidden.size + unit, units) * np.float32(2**-20)
                margins[row, output] = total + (margins[row, output] if unit else output_bias[output])


@kernel
def list_contexts(passages: NDArray, places: NDArray, contexts: NDArray, chosen: NDArray) -> int:
    """An empty context, then three for each token that fits: itself, its neighbourhood, and that without it.

    `places` holds the passage and the token to go on from. Return how many contexts are listed.
    """
    count, size = 1, 0
    while places[0] < len(passages):
        first, stop = passages[places[0], FIRST], passages[places[0], STOP]
        for centre in range(max(first, places[1]), stop):
            if count == len(contexts):
                places[1] = centre
                return count
            for kind in range(3):
                contexts[count, FIRST], reach = size, CONTEXT if kind else 0
                for token in range(max(centre - reach, first), min(centre + reach + 1, stop)):
                    if token != centre or kind < 2:
                        chosen[size] = token
                        size += 1
                contexts[count, STOP] = size
                count += 1
        places[0] += 1
    return count


@kernel
def compare_contexts(margins: NDArray, contexts: NDArray, chosen: NDArray, output: int, weights: NDArray) -> None:
    def likelihood(row: int) -> float:
        return 1 / (1 + math.exp(_DOUBT - margins[row, output]))

    nothing = likelihood(0)
    for row in range(1, len(contexts), 3):
        weights[chosen[contexts[row, FIRST]]] = (
            likelihood(row) - nothing + likelihood(row + 1) - likelihood(row + 2)
        ) / 2
