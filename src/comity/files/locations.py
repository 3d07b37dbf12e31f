"""Where files are: on this machine, or in an object store, which Arrow's file systems reach."""

import contextlib
import functools
import glob
import os
import re
import stat
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

from comity.errors import DataError, SettingsError
from comity.files.formats import STANDARD_STREAM, compression_of, format_of

Location = str | os.PathLike[str]
_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://?([^/]*)/?(.*)", re.DOTALL)  # a Path keeps only one slash of s3://
_DATASET_DESCRIPTIONS = {"state.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}


class Source(NamedTuple):
    """A file, and its `name` below the folder or the fixed part of the glob that found it."""

    path: str
    name: str

    @property
    def partitions(self) -> dict[str, str | None]:
        """Hive's layout keeps a column in the names of folders, as in lang=en/."""
        pairs = [map(unquote, part.split("=", 1)) for part in PurePath(self.name).parts[:-1] if "=" in part]
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def in_store(path: Location) -> tuple[Any, str] | None:
    """The file system and the key of an address; None for a local path."""
    if not (address := _ADDRESS.fullmatch(str(path))):
        return None
    scheme, bucket, key = address.groups()
    if scheme not in ("s3", "gs") or not bucket:
        raise SettingsError(f"Cannot reach {path}: an address starts with s3://BUCKET or gs://BUCKET.")
    store, root = _bucket(f"{scheme}://{bucket}")
    return store, f"{root}/{key}".rstrip("/")


@functools.cache
def _bucket(address: str) -> tuple[Any, str]:
    import pyarrow.fs

    try:
        return pyarrow.fs.FileSystem.from_uri(address)
    except ValueError as error:
        raise SettingsError(f"{address} is not the address of a bucket: {error}") from None


def open_binary(path: Location) -> Any:
    return remote[0].open_input_file(remote[1]) if (remote := in_store(path)) else Path(path).open("rb")


def size_of(path: Location) -> int | None:
    """None for a pipe, a folder, or a file that is not there."""
    if remote := in_store(path):
        return remote[0].get_file_info(remote[1]).size
    return Path(path).stat().st_size if path != STANDARD_STREAM and Path(path).is_file() else None


def canonical(path: Location) -> str:
    """One spelling for a place, which any machine of a cluster can follow. A link to a file keeps its own name."""
    if _ADDRESS.fullmatch(str(path)):
        return re.sub("://?", "://", str(path), count=1).rstrip("/")
    place = Path(path)
    return (place.parent.resolve() / place.name if place.is_file() else place.resolve()).as_posix()


def files_below(folder: str) -> list[str]:
    """The names of a folder's files at any depth, but for hidden ones."""
    if remote := in_store(folder):
        from pyarrow.fs import FileSelector

        entries = remote[0].get_file_info(FileSelector(remote[1], allow_not_found=True, recursive=True))
        names = [entry.path.removeprefix(f"{remote[1]}/") for entry in entries if entry.is_file]
    else:
        names = [name for name in glob.glob("**", root_dir=folder, recursive=True) if Path(folder, name).is_file()]  # noqa: PTH207
    return sorted((name for name in names if "/." not in f"/{name}"), key=PurePath)


def find_files(patterns: Iterable[Location]) -> tuple[list[Source], list[str]]:
    """The data files that paths, globs and folders stand for, and a note for each file that is left out."""
    sources: dict[str, Source] = {}
    notes = []
    for pattern in map(str, patterns):
        found = _matches(pattern)
        if not found:
            raise DataError(f"{pattern} holds no files." if Path(pattern).is_dir() else f"There is no file {pattern}.")
        others = [source.path for source, is_wanted in found.items() if not is_wanted]
        if len(others) == len(found):
            raise DataError(
                f"{pattern} holds no data files by their names. To read {others[0]}, name it or use a glob."
            )
        for source in filter(found.get, found):
            sources.setdefault(canonical(source.path), source)
        notes += [f"Left out {path}: by its name it is no data file." for path in others]
    return list(sources.values()), notes


def _matches(pattern: str) -> dict[Source, bool]:
    """Each file, and whether to read it: always, if the pattern matches the file itself and not only its folder."""
    is_local = in_store(pattern) is None
    exists = is_local and Path(pattern).exists()
    if pattern == STANDARD_STREAM or (not Path(pattern).is_dir() if exists else size_of(pattern) is not None):
        return {Source(pattern, PurePath(pattern).name): True}
    fixed = None if exists else re.match(r"([^*?[]*[/\\])?[^/\\]*[*?[]", pattern)
    root = fixed[1] or "" if fixed else pattern.rstrip("/") + "/"
    rest = pattern[len(root) :]
    if is_local and fixed:
        matched = sorted(glob.glob(rest, root_dir=root or None, recursive=True))  # noqa: PTH207
        names = {PurePath(name, below).as_posix(): False for name in matched for below in files_below(root + name)}
        names |= {name: True for name in matched if not Path(root, name).is_dir()}
    else:  # a store can list, but not glob
        names = {
            name: bool(rest) and _fits(PurePath(name), rest)
            for name in files_below(root)
            if not rest or any(_fits(path, rest) for path in (PurePath(name), *PurePath(name).parents))
        }
    return {Source(root + name, name): names[name] or _is_data(name) for name in sorted(names, key=PurePath)}


def _fits(path: PurePath, pattern: str) -> bool:
    is_deep_enough = "**" in pattern or len(path.parts) == len(PurePath(pattern).parts)
    return is_deep_enough and fnmatchcase(path.as_posix(), pattern.replace("**/", "*").rstrip("/"))


def _is_data(name: str) -> bool:
    # Spark and Excel start the names of their bookkeeping with these.
    is_bookkeeping = any(part[0] in "_~" and "=" not in part for part in PurePath(name).parts)
    is_known = bool(format_of(name) or compression_of(name))
    return is_known and not is_bookkeeping and PurePath(name).name not in _DATASET_DESCRIPTIONS


def refuse_overwriting(outputs: Iterable[Location], inputs: Iterable[Location]) -> None:
    """Links and redirections count: "-" is whatever file standard input or output stands for."""
    targets = {identity: output for output in outputs if (identity := _identity(output, 1))}
    for path in inputs if targets else ():
        if output := targets.get(_identity(path, 0)):
            name = "Standard output" if output == STANDARD_STREAM else output
            raise SettingsError(f"{name} is one of the inputs. Write to another file.")


def _identity(path: Location, descriptor: int) -> Any:
    if _ADDRESS.fullmatch(str(path)):
        return canonical(path)
    with contextlib.suppress(OSError, ValueError):
        status = os.fstat(descriptor) if path == STANDARD_STREAM else Path(path).stat()
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None
