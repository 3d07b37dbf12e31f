"""The parts of the network's training that are not matrix products."""

import math

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import kernel
from comity.model.scorers.network import GATE_LIMIT
from comity.text.passages import CONTINUES, FIRST, STOP

_MEMORY = 32
"""How many tokens before a passage its gradient reaches."""
_ZERO, _ONE, _TOP = np.float32(0), np.float32(1), np.float32(GATE_LIMIT)


@kernel
def number_words(ids: NDArray, slots: NDArray, words: NDArray, tokens: NDArray) -> int:
    """List a batch's distinct `words`, and its `tokens` as positions among them. Return how many words."""
    count = 0
    for index, word in enumerate(ids):
        if not (0 <= slots[word] < count and words[slots[word]] == word):
            slots[word], words[count] = count, word
            count += 1
        tokens[index] = slots[word]
    return count


@kernel
def embed(
    words: NDArray, own_rows: NDArray, bounds: NDArray, buckets: NDArray, own: NDArray, pieces: NDArray, out: NDArray
) -> None:
    """Each word's own vector (zero where its row is -1), beside the scaled sum of its subwords' vectors."""
    split = np.uint64(own.shape[1])
    for index in range(words.size):
        vector, word = out[index], words[index]
        for column in range(vector.size):
            vector[column] = 0
        if own_rows[index] >= 0:
            source = own[own_rows[index]]
            for column in range(source.size):
                vector[column] = source[column]
        scale = np.float32(1 / math.sqrt(max(bounds[word + 1] - bounds[word], 1)))
        for bucket in buckets[bounds[word] : bounds[word + 1]]:
            source = pieces[bucket]
            for column in range(source.size):
                vector[split + np.uint64(column)] += scale * source[column]


@kernel
def spread_to_subwords(
    words: NDArray,
    bounds: NDArray,
    buckets: NDArray,
    gradients: NDArray,
    slots: NDArray,
    touched: NDArray,
    out: NDArray,
) -> int:
    """Sum the words' gradients by bucket. Return how many buckets are `touched`."""
    count, split = 0, np.uint64(gradients.shape[1] - out.shape[1])
    for index in range(words.size):
        gradient, word = gradients[index], words[index]
        scale = np.float32(1 / math.sqrt(max(bounds[word + 1] - bounds[word], 1)))
        for bucket in buckets[bounds[word] : bounds[word + 1]]:
            if not (0 <= slots[bucket] < count and touched[slots[bucket]] == bucket):
                slots[bucket], touched[count] = count, bucket
                for column in range(out.shape[1]):
                    out[count, column] = 0
                count += 1
            total = out[slots[bucket]]
            for column in range(total.size):
                total[column] += scale * gradient[split + np.uint64(column)]
    return count


@kernel
def recur(
    passages: NDArray, tokens: NDArray, cells: NDArray, sources: NDArray, states: NDArray, peaks: NDArray
) -> None:
    """state = clip(gate * state + push, 0, 1). Token i's is `states[i + 1]`, and comes from `states[sources[i]]`.

    Row 0 is the blank state.
    """
    channels, done = states.shape[1], 0
    for channel in range(channels):
        states[0, channel] = 0
    for row in range(len(passages)):
        first, peak = passages[row, FIRST], peaks[row]
        for channel in range(channels):
            peak[channel] = 0
        for token in range(first, passages[row, STOP]):
            state = states[token + 1]
            if token >= done:
                sources[token], done = token if token > first or passages[row, CONTINUES] else 0, token + 1
                gates, pushes, before = cells[tokens[token], 0], cells[tokens[token], 1], states[sources[token]]
                for channel in range(channels):
                    gate, push = min(max(gates[channel], -_ONE), _TOP), min(max(pushes[channel], -_ONE), _TOP)
                    state[channel] = min(max(gate * before[channel] + push, _ZERO), _ONE)
            for channel in range(channels):
                peak[channel] = max(peak[channel], state[channel])


@kernel
def pick_worst(rows: NDArray, harms: NDArray, worst: NDArray) -> None:
    """For each text and column, the passage that is highest in `harms`."""
    for text in range(len(worst)):
        for column in range(harms.shape[1]):
            best = rows[text]
            for row in range(best + 1, rows[text + 1]):
                best = row if harms[row, column] > harms[best, column] else best
            worst[text, column] = best


@kernel
def recur_backward(
    passages: NDArray,
    tokens: NDArray,
    cells: NDArray,
    sources: NDArray,
    states: NDArray,
    peaks: NDArray,
    peak_gradients: NDArray,
    carried: NDArray,
    out: NDArray,
) -> None:
    """Add the gradients of the clipped cells to `out`. Uses up `peak_gradients`."""
    channels = states.shape[1]
    for row in range(len(passages)):
        peak, unspent = peaks[row], peak_gradients[row]
        if passages[row, STOP] == passages[row, FIRST]:
            continue
        for channel in range(channels):
            carried[channel] = 0
        for token in range(passages[row, STOP] - 1, max(passages[row, FIRST] - _MEMORY, 0) - 1, -1):
            before, state, gates = states[sources[token]], states[token + 1], cells[tokens[token], 0]
            for channel in range(channels):
                arriving = unspent[channel] if state[channel] >= peak[channel] else _ZERO
                unspent[channel] -= arriving
                gradient = carried[channel] + arriving
                # At the ceiling only a pull downward passes, or the channel could never come back.
                passes = (state[channel] > _ZERO) & ((state[channel] < _ONE) | (gradient > _ZERO))
                carried[channel] = gradient if passes else _ZERO
            gate_gradients, push_gradients = out[tokens[token], 0], out[tokens[token], 1]
            for channel in range(channels):
                gate_gradients[channel] += carried[channel] * before[channel]
            for channel in range(channels):
                push_gradients[channel] += carried[channel]
                carried[channel] *= min(max(gates[channel], -_ONE), _TOP)
            if not sources[token]:
                break


@kernel
def clip_backward(values: NDArray, gradients: NDArray) -> None:
    """Outside -1 to 1, keep only the gradients that lead back in."""
    for index in range(values.size):
        is_blocked = (abs(values[index]) > _ONE) & (values[index] * gradients[index] < _ZERO)
        gradients[index] = _ZERO if is_blocked else gradients[index]


@kernel
def step_rows(table: NDArray, energy: NDArray, rows: NDArray, gradients: NDArray, rate: float, limit: float) -> None:
    """RMSprop with one running average per row, so that a step touches only the rows in use."""
    width, bound = table.shape[1], np.float32(limit)
    for index in range(rows.size):
        if rows[index] < 0:
            continue
        row, gradient = table[rows[index]], gradients[index]
        a = b = c = d = _ZERO
        for column in range(0, width - 3, 4):
            a, b = a + gradient[column] ** 2, b + gradient[column + 1] ** 2
            c, d = c + gradient[column + 2] ** 2, d + gradient[column + 3] ** 2
        energy[rows[index]] = 0.99 * energy[rows[index]] + (a + b + c + d) / width
        size = np.float32(rate / math.sqrt(energy[rows[index]] + 1e-12))
        for column in range(width):
            row[column] = min(max(row[column] - size * gradient[column], -bound), bound)


@kernel
def step_adam(values: NDArray, gradients: NDArray, means: NDArray, squares: NDArray, rate: float, step: int) -> None:
    size = np.float32(rate * math.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    for index in range(values.size):
        means[index] += np.float32(0.1) * (gradients[index] - means[index])
        squares[index] += np.float32(0.01) * (gradients[index] ** 2 - squares[index])
        values[index] -= size * means[index] / (math.sqrt(squares[index]) + np.float32(1e-9))
