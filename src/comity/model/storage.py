"""The model file: safetensors arrays, a JSON description and a checksum. See docs/reference.md."""

import hashlib
import json
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from comity.errors import ModelFileError
from comity.files.atomic import write_file
from comity.text.tokens import TOKENISER_VERSION

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]
    arrays: dict[str, NDArray]
    format: int = FORMAT_VERSION
    tokeniser: int = TOKENISER_VERSION

    def checksum(self) -> str:
        # Key order is part of the content: thresholds are tried in order.
        digest = hashlib.sha256(json.dumps(self.description).encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    envelope = {
        "format": contents.format,
        "tokeniser": contents.tokeniser,
        "sha256": contents.checksum(),
        "model": contents.description,
    }
    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    write_file(path, safetensors.numpy.save(arrays, {"comity": json.dumps(envelope)}))


def mapped(path: Path) -> Contents:
    """A file of comity's own, unchecked. Only the parts that are used are ever read from the disk."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    header, start = _header(content)
    envelope, arrays = json.loads(header.pop("__metadata__")["comity"]), {}
    for name, entry in header.items():
        kind, (first, stop) = entry["dtype"], entry["data_offsets"]
        data = np.frombuffer(content, np.uint8, stop - first, start + first)
        arrays[name] = data.view(f"<{kind[0].lower()}{int(kind[1:]) // 8}").reshape(entry["shape"])
    return Contents(envelope["model"], arrays, envelope["format"], envelope["tokeniser"])


def _header(content: bytes | mmap.mmap) -> tuple[dict[str, Any], int]:
    """And where the arrays start."""
    start = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:start]), start


def read(path: str | os.PathLike[str]) -> Contents:
    from comity.files.locations import open_binary, size_of  # which the bundled model does without

    if size_of(path) is None:
        raise ModelFileError(f"There is no model file at {path}. Give a file made by `comity train`, or 'default'.")
    try:
        # Not memory-mapped: a file that is overwritten meanwhile would crash the process.
        with open_binary(path) as file:
            content = file.read()
        arrays = safetensors.numpy.load(content)
        envelope = json.loads(_header(content)[0]["__metadata__"]["comity"])
        is_newer = envelope["format"] > FORMAT_VERSION or envelope["tokeniser"] > TOKENISER_VERSION
        contents = Contents(envelope.get("model"), arrays, envelope["format"], envelope["tokeniser"])
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise ModelFileError(f"{path} is not a comity model, or it is cut short. Copy or train it again.") from None
    if is_newer:
        raise ModelFileError(f"{path} was saved by a newer release of comity. Upgrade comity to open it.")
    if envelope.get("sha256") != contents.checksum():
        raise ModelFileError(f"{path} was damaged or edited after it was saved. Copy or train it again.")
    return contents
