import importlib
import os
import sys
import threading
import types

import pytest

from tangential._platform import files


@pytest.mark.parametrize(
    ("system", "variables", "expected"),
    [
        ("linux", {"XDG_CACHE_HOME": "relative"}, ".cache/tangential"),
        ("linux", {"XDG_CACHE_HOME": "{}/chosen"}, "chosen/tangential"),
        ("darwin", {}, "Library/Caches/tangential"),
        ("win32", {"LOCALAPPDATA": "{}/local"}, "local/tangential/cache"),
        ("win32", {"LOCALAPPDATA": ""}, "AppData/Local/tangential/cache"),
    ],
)
def test_the_cache_is_where_the_system_keeps_them(system, variables, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "sys", types.SimpleNamespace(platform=system))
    for name, value in ({"HOME": "{}", "USERPROFILE": "{}"} | variables).items():
        monkeypatch.setenv(name, value.format(tmp_path))
    assert files.cache_folder() == tmp_path / expected


def test_each_user_of_windows_keeps_a_secret(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "sys", types.SimpleNamespace(platform="win32"))
    secrets = []
    for user in ("first", "second", "first"):
        monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / user))
        secrets.append(files.secret.__wrapped__())
    assert secrets[0] == secrets[2] != secrets[1] and len(secrets[0]) == 32


@pytest.mark.skipif(sys.platform == "win32", reason="needs none")
def test_a_lock_lasts_until_its_file_is_closed(tmp_path):
    with (tmp_path / "file").open("wb") as first, (tmp_path / "file").open("r+b") as second:
        files.lock(first)
        with pytest.raises(BlockingIOError):
            files.lock(second)
        first.close()
        files.lock(second)


def test_a_file_is_replaced_though_a_reader_has_it_for_a_moment(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    (tmp_path / "new").write_bytes(b"new")
    threading.Timer(0.05, (tmp_path / "old").open("rb").close).start()
    files.patiently(os.replace, tmp_path / "new", tmp_path / "old")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old", b"new")]


def test_the_standard_library_is_told_from_a_file_of_the_same_name(tmp_path, monkeypatch):
    names = ["sys", "math", "_ctypes", "json.decoder", "os.path"]
    assert all(importlib.import_module(name) and files.is_standard(name) for name in names)
    assert not files.is_standard("numpy")
    monkeypatch.setitem(sys.modules, "wave", types.SimpleNamespace(__file__=str(tmp_path / "wave.py")))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    assert not files.is_standard("wave")
