"""Many files in, a file out for each. A rerun redoes only the shards whose input, model or options changed."""

import hashlib
import json
import os
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from comity import __version__
from comity.batch.job import Job
from comity.batch.streaming import Totals, score_stream
from comity.errors import DataError, SettingsError, needs_extra
from comity.files.atomic import remove_scratch, write_file
from comity.files.formats import FORMATS, STANDARD_STREAM, compression_of, format_of
from comity.progress import Progress, silent


class Shard(NamedTuple):
    source: Path
    target: Path


def score_shards(
    files: Sequence[str],
    folder: Path,
    job: Job,
    threads: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Totals:
    """Score each file into `folder`, here or on the Dask scheduler at the address `cluster`."""
    shards, totals = plan(files, folder, job.format), Totals()
    progress("Scoring files", 0, len(shards))
    results = _on_cluster(shards, job, cluster) if cluster else (score_shard(shard, job, threads) for shard in shards)
    for done, result in enumerate(results, 1):
        totals.add(result)
        progress("Scoring files", done, len(shards))
    return totals


def plan(files: Sequence[str], folder: Path, format: str | None) -> list[Shard]:
    """Outputs mirror the inputs' names and subfolders."""
    if STANDARD_STREAM in files:
        raise SettingsError("Standard input cannot be resumed, so it cannot go to a folder. Write to a file.")
    folder = folder.resolve()
    # An output folder inside the input folder holds earlier results, not inputs.
    paths = [Path(file).parent.resolve() / Path(file).name for file in files]
    sources = [path for path in paths if not (folder in path.parents and _receipt(path).exists())]
    if not sources or any(folder in path.resolve().parents for path in sources):
        raise SettingsError(f"{folder} holds input files, which results could replace. Choose another output folder.")
    root = Path(os.path.commonpath([path.parent for path in sources]))
    shards: dict[Path, Shard] = {}
    for source in sources:
        name = source.relative_to(root)
        if format or format_of(name) not in FORMATS or format_of(name) == "txt":
            name = (name.with_suffix("") if compression_of(name) else name).with_suffix(f".{format or 'csv'}")
        if name in shards:
            raise SettingsError(
                f"{source} and {shards[name].source} would both be written to {folder / name}. Rename one."
            )
        shards[name] = Shard(source, folder / name)
    return list(shards.values())


def score_shard(shard: Shard, job: Job, threads: int | None = 1) -> Totals:
    """Safe to repeat: a shard's output appears whole, and its receipt only afterwards."""
    if not shard.source.is_file():
        raise DataError(f"There is no file {shard.source}. On a cluster, every worker must see the same paths.")
    with shard.source.open("rb") as file:
        options = repr(vars(job) | {"model": job.model.fingerprint})
        inputs = [hashlib.file_digest(file, "sha256").hexdigest(), options, __version__]
    try:
        receipt = json.loads(_receipt(shard.target).read_bytes())
        if receipt["inputs"] == inputs and receipt["bytes"] == shard.target.stat().st_size:
            return Totals(Counter(receipt["counts"], reused=1), receipt["notes"])
    except (OSError, ValueError, KeyError):
        pass
    # A killed run leaves its scratch file, and must not leave a receipt for output that then changes.
    remove_scratch(shard.target)
    remove_scratch(_receipt(shard.target))
    write_file(_receipt(shard.target), "{}")
    totals = score_stream([str(shard.source)], str(shard.target), job, threads)
    receipt = {"inputs": inputs, "bytes": shard.target.stat().st_size, "counts": totals.counts, "notes": totals.notes}
    write_file(_receipt(shard.target), json.dumps(receipt))
    totals.counts["scored"] = 1
    return totals


def _receipt(target: Path) -> Path:
    return target.with_name(f".{target.name}.done")


def _on_cluster(shards: list[Shard], job: Job, address: str) -> Iterator[Totals]:
    with needs_extra("cluster"):
        import distributed

    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        # As a task's result, and not scattered, the job can be made again if the worker that holds it dies.
        shared = client.submit(pickle.loads, pickle.dumps(job), pure=False)
        futures = [client.submit(score_shard, shard, shared, pure=False) for shard in shards]
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                raise DataError(
                    f"Workers kept dying on {shards[futures.index(future)].source}. Run again to resume."
                ) from error
