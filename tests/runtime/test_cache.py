import os
import stat
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tangential as tg
from tangential._platform import files
from tangential._runtime import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


@pytest.mark.parametrize("key", ["key", "", "../elsewhere", "κ\udc80" * 500])
def test_what_is_written_is_read(key, folder):
    assert cache.read(key) is None
    for data in (b"first", b""):
        cache.write(key, data)
        assert cache.read(key) == data
    assert cache.read(key + "other") is None
    assert len(list(folder.iterdir())) == 1


def test_the_default_folder(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_CACHE_DIR")
    assert cache.folder() == files.cache_folder()


def test_an_entry_that_was_signed_with_another_secret_is_missing(folder, monkeypatch):
    cache.write("key", b"data")
    monkeypatch.setattr(files, "secret", lambda: b"someone else's")
    assert cache.read("key") is None


@pytest.mark.skipif(sys.platform == "win32", reason="a file's status says nothing of its owner")
def test_it_is_private(folder, monkeypatch):
    cache.write("key", b"data")
    (path,) = folder.iterdir()
    assert (stat.S_IMODE(folder.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
    path.chmod(0o666)
    assert cache.read("key") is None
    path.chmod(0o600)
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert cache.read("key") is None


@pytest.mark.parametrize("damage", [lambda _: b"", lambda c: c[:-1], lambda c: c + b"!", lambda c: c[:-1] + b"?"])
def test_a_damaged_entry_is_missing_until_written_again(damage, folder):
    cache.write("key", b"data")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.read("key") is None
    cache.write("key", b"data")
    assert cache.read("key") == b"data"


def test_an_entry_under_another_name_is_not_believed(folder):
    cache.write("one", b"1")
    cache.write("two", b"2")
    first, second = folder.iterdir()
    first.replace(second)
    assert cache.read("one") is cache.read("two") is None


def test_a_folder_that_cannot_be_made(folder):
    folder.parent.write_text("a file")
    cache.write("key", b"data")
    assert cache.read("key") is None


def test_a_read_only_cache_is_still_read(folder, monkeypatch):
    def refuse(*_):
        raise PermissionError

    cache.write("key", b"old")
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    cache.write("key", b"new")
    assert cache.read("key") == b"old"
    assert len(list(folder.iterdir())) == 1


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "LARGEST_SIZE", 3500)
    for key in "abc":
        cache.write(key, bytes(1000))
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
    (folder / "notes.code").write_bytes(bytes(9000))
    cache.read("a")
    cache.write("d", bytes(1000))
    cache.write("e", bytes(4000))
    assert [key for key in "abcde" if cache.read(key)] == ["a", "c", "d"]
    assert (folder / "notes.code").exists()


def test_concurrent_writers_never_mix():
    versions = [bytes([number]) * 200_000 for number in range(4)]

    def work(data):
        for _ in range(20):
            cache.write("key", data)
            # Windows cannot open a file in the instant that it is replaced.
            assert cache.read("key") in [*versions, *[None] * (sys.platform == "win32")]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, versions))
    assert cache.read("key") in versions


def test_entries_follow_the_text_of_the_compiler_even_in_a_zip_file(tmp_path):
    package, archive = Path(tg.__file__).parent, tmp_path / "compiler.zip"
    script = "from tangential._runtime import cache; print(cache.__file__, cache.read('k')); cache.write('k', b'code')"

    def found_with(edit):
        with zipfile.ZipFile(archive, "w") as file:
            for path in package.rglob("*.py"):
                text = path.read_bytes() + edit * (path.name == "pools.py")
                file.writestr(path.relative_to(package.parent).as_posix(), text)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(archive), *sys.path])}
        place, found = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).rsplit(
            " ", 1
        )
        assert place.startswith(str(archive))
        return found.strip()

    assert [found_with(edit) for edit in (b"# 1", b"# 2", b"# 1")] == ["None", "None", "b'code'"]
