"""File-to-file speed and memory: `python -m benchmarks.files [SECTION...]`."""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

import comity
from benchmarks.common import COMITY, davidson, main, process, race, show
from comity.batch.job import Job
from comity.batch.streaming import score_stream
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole
from comity.files.writing import writing

PEER = """
import sys, pandas, profanity_check
kind, source, target = sys.argv[1:]
rows = getattr(pandas, "read_" + kind)(source)
getattr(rows.assign(score=profanity_check.predict_prob(rows.text)), "to_" + kind)(target, index=False)
"""


def _write(path: Path, count: int) -> list[str]:
    texts = (davidson().text.tolist() * 41)[: min(count, 1_000_000)]
    table = pa.table({"id": range(len(texts)), "text": texts})
    with writing(path, table.schema, raw=True) as writer:
        for _ in range(count // len(texts)):
            writer.write(writer.encode(table))
    return texts


def formats():
    model, rows = comity.load(), []
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("parquet", "feather", "csv", "csv.gz", "jsonl", "xlsx"):
            source, target = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
            texts = _write(source, 30_000 if kind == "xlsx" else 1_000_000)
            memory, file = race(
                lambda: model.score(texts), lambda: score_stream([str(source)], str(target), Job(model=model)), rounds=3
            )
            row = {"format": kind, "rows a second": len(texts) / file, "share of in-memory rate": memory / file}
            if kind in ("parquet", "csv"):
                ours = process(*COMITY, "score", source, "-o", target)[0]
                row |= {
                    "whole command, s": ours,
                    "× pandas with alt-profanity-check": process(sys.executable, "-c", PEER, kind, source, target)[0]
                    / ours,
                }
            rows.append(row)
    show("A million tweets from file to file, all cores (xlsx: 30,000)", rows)


def memory():
    rows = []
    for kind in ("parquet", "csv"):
        for count in (1_000_000, 10_000_000):
            with tempfile.TemporaryDirectory() as folder:
                _write(source := Path(folder, f"in.{kind}"), count)
                seconds, megabytes = process(*COMITY, "score", source, "-o", Path(folder, f"out.{kind}"))
            rows.append({"format": kind, "rows": count, "seconds": seconds, "peak MB": megabytes})
    show("Memory of `comity score`", rows)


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
    main(formats, memory, refusals, parsers)
