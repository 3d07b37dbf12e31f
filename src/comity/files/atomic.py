"""Files appear whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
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


def remove_scratch(path: Path) -> None:
    """Remove what a killed process left while it was writing this file."""
    for leftover in path.parent.glob(f".{glob.escape(path.name[-200:])}.{'?' * 8}.partial"):
        leftover.unlink(missing_ok=True)


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
