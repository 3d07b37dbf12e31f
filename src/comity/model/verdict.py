"""What a model concludes about one text, or about many."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Verdict(NamedTuple):
    """`flagged` is None when the text was not `judged`, or when no class is known to be harmless."""

    scores: dict[str, float]
    prediction: Any
    flagged: bool | None
    judged: bool

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{html.escape(label)}</th><td><meter value="{score}"></meter> {score:.3f}</td></tr>'
            for label, score in self.scores.items()
        )
        return f"<table><caption><b>{html.escape(str(self.prediction))}</b></caption>{rows}</table>"


@dataclass(frozen=True)
class Verdicts:
    """Verdicts by column. Row i has the prediction and flag `outcomes[codes[i]]`."""

    labels: tuple[str, ...]
    scores: NDArray
    choices: NDArray
    judged: NDArray
    codes: NDArray
    outcomes: list[tuple[Any, bool | None]]

    @property
    def predictions(self) -> list[Any]:
        return [self.outcomes[code][0] for code in self.codes.tolist()]

    @property
    def flagged(self) -> list[bool | None]:
        return [self.outcomes[code][1] for code in self.codes.tolist()]

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Verdict]:
        for scores, code, judged in zip(self.scores.tolist(), self.codes.tolist(), self.judged.tolist(), strict=True):
            prediction, flagged = self.outcomes[code]
            yield Verdict(dict(zip(self.labels, scores, strict=True)), prediction, flagged, judged)
