"""Files appear whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    from comity.files.locations import in_store  # loading a model imports this file

    if remote := in_store(path):
        import pyarrow.fs

        # Arrow cannot abandon an upload, only complete it, so none starts until the file is whole.
        with tempfile.TemporaryDirectory(prefix="comity-") as folder:
            yield (scratch := Path(folder, Path(path).name))
            pyarrow.fs.copy_files(str(scratch), remote[1], destination_filesystem=remote[0])
        return
    if Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir():
        yield Path(path)  # a device or a pipe: renaming over it would destroy it
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name[-200:]}.{secrets.token_hex(4)}.partial")
    try:
        scratch.touch()
        if target.is_file():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch(paths: Iterable[str]) -> None:
    """Remove what killed processes left while they were writing these files."""
    targets = [Path(path).resolve() for path in paths]
    prefixes = {target.parent / f".{target.name[-200:]}" for target in targets}
    for folder in {target.parent for target in targets}:
        for leftover in folder.glob(".*.????????.partial"):
            if leftover.with_suffix("").with_suffix("") in prefixes:
                leftover.unlink(missing_ok=True)


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
