"""What a reader guessed or left out, so that none of it is silent."""

from collections import Counter
from dataclasses import dataclass, field

from comity.errors import DataError


@dataclass
class Notes:
    name: str
    skips_bad_rows: bool = False
    _remarks: dict[str, str] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def add(self, remark: str, place: str = "", rows: int = 0) -> None:
        """A remark about the file; or about some `rows`, which are counted. Only the first `place` is kept."""
        self._remarks.setdefault(remark, place)
        self._counts[remark] += rows or bool(place)

    def bad_row(self, place: str, fault: str) -> None:
        if not self.skips_bad_rows:
            raise DataError(f"{self.name}, {place}: {fault} --skip-bad-rows leaves such rows out.")
        self.add("bad rows skipped", place)

    def lines(self) -> list[str]:
        return [
            f"{self.name}: {remark}" + f": {count:,}" * bool(count) + f", the first at {place}" * bool(place) + "."
            for (remark, place), count in zip(self._remarks.items(), self._counts.values(), strict=True)
        ]
