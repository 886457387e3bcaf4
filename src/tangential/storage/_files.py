"""Tensors on disk: the format's version, the checksum, and replacing a file all at once."""

import json
import os
import re
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from tangential._platform import files

RESERVED = "__metadata__"
_VERSION_KEY, _CHECKSUM_KEY = "tangential_format", "tangential_crc32"
_VERSIONS = ("1", "2")
_DRAFTS = re.compile(r"\.saving-[a-z0-9_]{8}")
_LONGEST_SAVE = 24 * 3600  # seconds
_ATTEMPTS = 20


def are_same(first: np.ndarray, second: np.ndarray) -> bool:
    return first is second or np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")


def _checksum(tensors: dict[str, np.ndarray]) -> str:
    total = 0
    for name, tensor in sorted(tensors.items()):
        tensor = np.asarray(tensor, tensor.dtype.newbyteorder("<"), order="C")
        total = zlib.crc32(json.dumps([name, tensor.dtype.str, tensor.shape]).encode(), total)
        total = zlib.crc32(tensor.data, total)
    return f"{total:08x}"


def read(path: str | os.PathLike[str]) -> tuple[dict[str, np.ndarray], int]:
    """The tensors and the version. A file from another program has none, and is judged as version 1."""
    with files.patiently(lambda: Path(path).open("rb")) as raw:
        start = raw.read(9)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get(_VERSION_KEY, "1")
            if version not in _VERSIONS:
                raise ValueError(f"its format is version {version}, and this release reads up to {_VERSIONS[-1]}")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
    except (safetensors.SafetensorError, TypeError) as error:  # the latter for a dtype that NumPy lacks
        if len(start) == 9 and not start.endswith(b"{"):
            raise ValueError("it does not begin as a safetensors file does") from None
        raise ValueError(f"it is cut short or damaged ({error})" if start else "it is empty") from None
    if (version != "1" or _CHECKSUM_KEY in metadata) and metadata.get(_CHECKSUM_KEY) != _checksum(tensors):
        raise ValueError(
            f"it is damaged: its tensors do not have the checksum that version {version} records "
            "(if you edited them, write them without the metadata)"
        )
    return tensors, int(version)


def write(path: str | os.PathLike[str], tensors: dict[str, np.ndarray]) -> None:
    contents = safetensors.numpy.save(tensors, {_VERSION_KEY: _VERSIONS[-1], _CHECKSUM_KEY: _checksum(tensors)})
    destination = Path(path).resolve()
    _remove_abandoned_drafts(destination.parent)
    for remaining in reversed(range(_ATTEMPTS)):
        folder = tempfile.TemporaryDirectory(dir=destination.parent, prefix=".saving-")
        try:
            return _replace(destination, Path(folder.name, destination.name), contents)
        except FileNotFoundError:  # another save took the draft for abandoned, in the instant that it was unlocked
            if not remaining:
                raise
        finally:
            with suppress(OSError):  # another save is removing it, or the next one will
                files.patiently(folder.cleanup)


def _replace(destination: Path, draft: Path, contents: bytes) -> None:
    with files.patiently(lambda: draft.open("wb")) as file:
        with suppress(OSError):
            files.lock(file)
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())
    if destination.exists():
        files.patiently(shutil.copymode, destination, draft)
    files.patiently(os.replace, draft, destination)


def _remove_abandoned_drafts(parent: Path) -> None:
    for folder in parent.glob(".saving-*"):
        with suppress(OSError):
            drafts = list(folder.iterdir())
            is_ours = _DRAFTS.fullmatch(folder.name) and not folder.is_symlink() and len(drafts) <= 1
            if is_ours and all(map(_is_abandoned, drafts)):
                for draft in drafts:
                    draft.unlink()
                folder.rmdir()


def _is_abandoned(draft: Path) -> bool:
    with draft.open("r+b") as file:
        try:
            files.lock(file)
        except BlockingIOError:
            return False
        except OSError:  # a file system with no locks
            return time.time() - draft.stat().st_mtime > _LONGEST_SAVE
    return True
