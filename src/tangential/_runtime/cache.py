"""Compiled code on disk. A cache that is missing, damaged, read-only or not the user's own behaves as an empty one.

An entry is one file: a checksum of its key and data, then the data. It appears by a rename, so no reader sees a part.
Only the compiler that wrote an entry finds it.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np
import scipy

from tangential._platform import files

LARGEST_SIZE = 256 * 2**20
_CHECKSUM_SIZE = hashlib.sha256().digest_size
# The folder may be one that the user keeps other things in.
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(code|\w+\.partial)")


def _sources(package: Traversable) -> Iterator[bytes]:
    if isinstance(package, Path):  # rather than a zip file. Paths would take longer than reading does.
        for folder, folders, names in os.walk(package):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    yield name.encode() + file.read()
        return
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        yield from _sources(entry) if entry.is_dir() else [entry.name.encode() + entry.read_bytes()]


# Read on import, as an upgrade may replace the files under a running process. The libraries fold our constants.
_VERSIONS = f"{sys.version} {np.__version__} {scipy.__version__}".encode()
_COMPILER = hashlib.sha256(b"\0".join([_VERSIONS, *_sources(resources.files("tangential"))])).digest()


def folder() -> Path:
    if chosen := os.environ.get("TANGENTIAL_CACHE_DIR"):
        return Path(chosen).expanduser()
    return files.cache_folder()


def read(key: str) -> bytes | None:
    name = _name(key)
    try:
        path = folder() / f"{name}.code"
        with path.open("rb") as file:
            # What is read will be run, and a checksum with no secret does not stop someone who can write the file.
            if files.others_may_write(file):
                return None
            checksum, data = file.read(_CHECKSUM_SIZE), file.read()
        if checksum != _checksum(name, data):
            return None
    except (OSError, RuntimeError):  # the latter if there is no home folder
        return None
    with suppress(OSError):
        os.utime(path)
    return data


def write(key: str, data: bytes) -> None:
    if _CHECKSUM_SIZE + len(data) > LARGEST_SIZE:
        return
    name = _name(key)
    with suppress(OSError, RuntimeError):
        home = folder()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(prefix=f"{name}.", suffix=".partial", dir=home)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, data) + data)
            os.replace(partial, home / f"{name}.code")
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict(home)


def _name(key: str) -> str:
    return hashlib.sha256(_COMPILER + key.encode(errors="surrogatepass")).hexdigest()


def _checksum(name: str, data: bytes) -> bytes:
    return hmac.digest(files.secret(), name.encode() + data, "sha256")


def _evict(home: Path) -> None:
    """Remove the entries that were used longest ago, until the rest fit."""
    entries = []
    for entry in list(os.scandir(home)):
        if _OUR_FILES.fullmatch(entry.name):
            with suppress(OSError):
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > LARGEST_SIZE:
            with suppress(OSError):
                os.unlink(path)
