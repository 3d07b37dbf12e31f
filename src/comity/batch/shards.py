"""Many files in, a file out for each. A rerun redoes only the shards whose input, model or options changed."""

import contextlib
import hashlib
import json
import pickle
import queue
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from comity import __version__
from comity.batch.job import Job
from comity.batch.streaming import Totals, score_sources
from comity.errors import DataError, SettingsError, needs_extra
from comity.files.atomic import remove_scratch, write_file
from comity.files.formats import FORMATS, STANDARD_STREAM, compression_of, format_of
from comity.files.locations import (
    Source,
    canonical,
    files_below,
    find_files,
    in_store,
    open_binary,
    refuse_overwriting,
    size_of,
)
from comity.progress import Progress, silent


class Shard(NamedTuple):
    source: str
    target: str


def score_shards(
    files: Sequence[str],
    folder: str,
    job: Job,
    threads: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
    warn: Callable[[str], None] = lambda message: None,
) -> Totals:
    """Score each file into `folder`, here or on the Dask scheduler at the address `cluster`.

    A file that cannot be read is among the result's `failures`, and the others are done.
    """
    (sources, notes), folder = find_files(files), canonical(folder)
    shards, totals = plan(sources, folder, job.format), Totals(notes=notes)
    written = [path for shard in shards for path in (shard.target, _receipt(shard.target))]
    refuse_overwriting(written, (shard.source for shard in shards))
    remove_scratch(written)
    progress("Scoring files", 0, len(shards))
    results = (
        _on_cluster(shards, job, cluster, warn) if cluster else (score_shard(shard, job, threads) for shard in shards)
    )
    for done, result in enumerate(results, 1):
        totals.add(result)
        progress("Scoring files", done, len(shards))
    remove_scratch(written)  # of workers that died
    if others := sorted({f"{folder}/{name}" for name in files_below(folder)} - set(written)):
        totals.notes.append(
            f"The output folder has files that are not from these inputs: {len(others):,}, as {others[0]}."
        )
    return totals


def plan(sources: Sequence[Source], folder: str, format: str | None) -> list[Shard]:
    """An output's name depends on its own input alone, so that it is the same in every run."""
    shards: dict[str, Shard] = {}
    holds_inputs = SettingsError(f"{folder} holds input files, which results could replace. Choose another folder.")
    for source in sources:
        if source.path == STANDARD_STREAM:
            raise SettingsError("Standard input cannot be resumed, so it cannot go to a folder. Write to a file.")
        path, name = canonical(source.path), PurePath(source.name)
        if path.startswith(f"{folder}/"):
            if size_of(_receipt(path)) is not None:
                continue  # an output folder inside the input folder holds earlier results
            raise holds_inputs
        if ".." in name.parts:
            raise SettingsError(f"{source.path} would be written outside {folder}. Give a glob without '..'.")
        if format or format_of(name) not in FORMATS or format_of(name) == "txt":
            name = name.with_suffix("") if compression_of(name) else name
            # A suffix with digits, such as a date, tells files apart.
            stem = name.stem if format_of(name) or name.suffix[1:].isalpha() else name.name
            name = name.with_name(f"{stem}.{format or 'csv'}")
        target = f"{folder}/{name.as_posix()}"
        if shards.setdefault(target, Shard(path, target)).source != path:
            raise SettingsError(
                f"{path} and {shards[target].source} would both be written to {target}. "
                "Give the folder that holds both, or a glob in quotes; or rename one."
            )
    if not shards:
        raise holds_inputs
    return list(shards.values())


def score_shard(shard: Shard, job: Job, threads: int | None = 1) -> Totals:
    """Safe to repeat: a shard's output appears whole, and its receipt only afterwards."""
    try:
        with open_binary(shard.source) as file:
            # A store keeps a checksum of each object, which spares a download.
            content = (
                repr(file.metadata()) if in_store(shard.source) else hashlib.file_digest(file, "sha256").hexdigest()
            )
    except OSError as error:
        hint = " On a cluster, every worker must see the same paths." * isinstance(error, FileNotFoundError)
        return Totals(failures=[f"Cannot read {shard.source}: {error.strerror or error}.{hint}"])
    inputs = [content, repr(vars(job) | {"model": job.model.fingerprint}), __version__]
    with contextlib.suppress(OSError, ValueError, KeyError), open_binary(_receipt(shard.target)) as file:
        receipt = json.loads(file.read())
        if receipt["inputs"] == inputs and receipt["bytes"] == size_of(shard.target):
            return Totals(Counter(receipt["counts"], reused=1), receipt["notes"])
    # A killed run must not leave a receipt for output that then changes.
    write_file(_receipt(shard.target), "{}")
    try:
        # The output's folders repeat the input's, partitions included, so those add no columns.
        totals = score_sources([Source(shard.source, "")], shard.target, job, threads)
    except DataError as error:
        return Totals(failures=[str(error) if shard.source in str(error) else f"{shard.source}: {error}"])
    receipt = {"inputs": inputs, "bytes": size_of(shard.target), "counts": totals.counts, "notes": totals.notes}
    write_file(_receipt(shard.target), json.dumps(receipt))
    totals.counts["scored"] = 1
    return totals


def _receipt(target: str) -> str:
    folder, _, name = target.rpartition("/")
    return f"{folder}/.{name}.done"


def _on_cluster(shards: list[Shard], job: Job, address: str, warn: Callable[[str], None]) -> Iterator[Totals]:
    with needs_extra("cluster"):
        import distributed

    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        # As a task's result, and not scattered, the job can be made again if the worker that holds it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the model is large, but is sent once
            shared = client.submit(pickle.loads, pickle.dumps(job), pure=False)
        futures = {client.submit(score_shard, shard, shared, pure=False): shard for shard in shards}
        finished: queue.Queue[Any] = queue.Queue()
        for future in futures:
            future.add_done_callback(finished.put)
        had_workers = True
        while futures:
            try:
                shard = futures.pop(future := finished.get(timeout=1))
                yield future.result()
            except queue.Empty:  # waiting is right, as a cluster may start workers only once it has tasks
                if not (has_workers := bool(client.nthreads())) and had_workers:
                    warn(f"The cluster has no workers, so this waits. Start one with: dask worker {address}")
                had_workers = has_workers
            except distributed.KilledWorker:
                yield Totals(failures=[f"Workers kept dying on {shard.source}."])
