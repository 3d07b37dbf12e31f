"""File-to-file speed and memory: `python -m benchmarks.files [SECTION...]`."""

import functools
import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import COMITY, davidson, main, process, show
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole
from comity.files.writing import writing

COPIES = {
    "jsonl": "import polars; polars.read_ndjson(source).write_ndjson(target)",
    "csv": "import polars; polars.read_csv(source).write_csv(target)",
    "csv.gz": "import polars; polars.read_csv(source).write_csv(target, compression='gzip', compression_level=1)",
    "parquet": "import polars; polars.read_parquet(source).write_parquet(target)",
    "feather": "import polars; polars.read_ipc(source).write_ipc(target)",
    "json": "import polars; polars.read_json(source).write_json(target)",
    "xlsx": "import pandas; pandas.read_excel(source, engine='calamine').to_excel(target, index=False)",
}
ROWS = dict.fromkeys(COPIES, 2_000_000) | {"csv.gz": 500_000, "json": 500_000, "xlsx": 10_000}


def _write(path: Path, count: int) -> Path:
    """Tweets in records of five fields."""
    texts = davidson().text.tolist()
    numbers = np.arange(min(count, 100_000))
    table = pa.table(
        {
            "id": numbers,
            "author": [f"user{number % 9973}" for number in numbers],
            "created": 1_700_000_000 + 7 * numbers,
            "rank": numbers % 50 / 8,
            "text": pa.array(texts).take(numbers % len(texts)),
        }
    )
    with writing(path, table.schema, raw=True) as writer:
        encoded = writer.encode(table)
        for _ in range(count // len(table)):
            writer.write(encoded)
    return path


def _timed(source: Path, *command) -> tuple[float, float]:
    """The seconds and peak megabytes of a command that takes its output's path last."""
    target = source.with_name(f"out.{source.name}")
    try:
        return process(*command, target)
    finally:
        target.unlink(missing_ok=True)


def _beside_a_copy(kind: str, count: int, *cases: tuple[str, ...]) -> list[dict]:
    copy = sys.executable, "-c", f"import sys; _, source, target = sys.argv; {COPIES[kind]}"
    with tempfile.TemporaryDirectory() as folder:
        source, rows = _write(Path(folder, f"in.{kind}"), count), []
        plain = _timed(source, *copy, source)[0]
        for options in cases:
            seconds, megabytes = _timed(source, *COMITY, "score", source, *options, "-o")
            row = {"format": " ".join([kind, *options]), "rows": count, "seconds": seconds}
            rows.append(row | {"copy, seconds": plain, "× copy": seconds / plain, "peak MB": megabytes})
    return rows


@functools.cache
def _compile() -> None:
    for options in ("--format csv", "--format jsonl --spans --passages"):
        process(*COMITY, "score", "-", *options.split(), input="Thanks. You stupid idiot.\n")


def formats():
    _compile()
    rows = [row for kind, count in ROWS.items() for row in _beside_a_copy(kind, count, ())]
    show("`comity score` beside a copy by Polars (xlsx: by pandas), as whole commands on all cores", rows)


def options():
    _compile()
    show("What options cost", _beside_a_copy("jsonl", 500_000, (), ("--passages",), ("--spans",), ("--redact",)))


def memory():
    with tempfile.TemporaryDirectory() as folder:
        source = _write(Path(folder, "in.parquet"), count := 10_000_000)
        seconds, megabytes = _timed(source, *COMITY, "score", source, "-o")
    show("A longer file", [{"format": "parquet", "rows": count, "seconds": seconds, "peak MB": megabytes}])


def refusals():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "endless.txt.gz").write_bytes(gzip.compress(b"a" * 2**24) * 300)
        Path(folder, "record.csv").write_bytes(b'id,text\n1,"' + b"a few words\n" * 3_000_000 + b'"\n')
        for path in sorted(Path(folder).iterdir()):
            started, cap = time.perf_counter(), lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
            result = subprocess.run(
                [*COMITY, "score", path.name], cwd=folder, capture_output=True, text=True, preexec_fn=cap
            )
            rows.append(
                {"file": path.name, "seconds": time.perf_counter() - started, "answer": result.stderr.strip()[-200:]}
            )
    show("Under a 2 GB cap on address space", rows)


def parsers():
    """Why no CSV library is used on its own."""
    import duckdb
    import polars

    readers = {
        "comity": lambda path: read_whole([path], ReadOptions()).table,
        "DuckDB": lambda path: duckdb.read_csv(path, all_varchar=True).to_arrow_table(),
        "DuckDB, padding": lambda path: duckdb.read_csv(path, header=True, null_padding=True).to_arrow_table(),
        "Polars": lambda path: polars.read_csv(path).to_arrow(),
        "Arrow": lambda path: pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(newlines_in_values=True)),
    }
    cases = {
        "a quote inside": ('5" nails,a', '5" nails'),
        "a quote first": ('"Well" he said,a', '"Well" he said'),
        "an open quote": ('"never closed,a', '"never closed'),
        "a short row": ('"Oh, you"', "Oh, you"),
    }

    def outcome(read, path, text):
        try:
            texts = read(str(path)).to_pydict().get("text")
        except Exception:
            return "refused"
        return "right" if texts == [text, "plain", "one, two"] else "wrong, silently"

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for case, (cells, text) in cases.items():
            (path := Path(folder, "a.csv")).write_text(f'id,text,note\n1,{cells}\n2,plain,b\n3,"one, two",c\n')
            rows.append({"file": case} | {name: outcome(read, path, text) for name, read in readers.items()})
    show("The texts of a CSV file with one untidy row", rows)


if __name__ == "__main__":
    main(formats, options, memory, refusals, parsers)
