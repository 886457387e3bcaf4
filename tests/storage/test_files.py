"""Damaged files, and saves that fail, are killed or overlap."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tangential as tg
from support.structures import Network, network

# Stops in the middle of a save, until it is told to go on.
PAUSED_SAVE = """
import os, sys, tangential as tg
os.fsync = lambda descriptor: (print(flush=True), input())
tg.save(sys.argv[1], 2.0)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:5], "cut short"),
        (lambda data: data[:40], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged.*checksum"),
        (lambda data: data.replace(b'"F64"', b'"I64"'), "damaged.*checksum"),
        (lambda data: b"PK\3\4" + bytes(50), "does not begin as a safetensors file"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(spoil, cause, path):
    tg.save(path, network())
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"cannot load .*model\.safetensors: .*{cause}"):
        tg.load(path, like=network())


def test_no_flipped_bit_changes_what_is_loaded(path):
    value = [1.5, {2}, np.int8(3)]
    tg.save(path, value)
    data = path.read_bytes()
    for position in range(len(data)):
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        try:
            assert tg.load(path, like=[0.0, set(), np.int8(0)]) == value
        except ValueError as error:
            assert "cannot load" in str(error)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    tg.save(path, network())
    before = path.read_bytes()
    with pytest.raises(ValueError, match="no shape"):
        tg.save(path, Network.TangentVector.zero)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        tg.save(path, 1.0)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_the_next_save_clears_up_after_a_killed_one_but_not_a_running_one(path):
    def paused():
        command = [sys.executable, "-c", PAUSED_SAVE, path]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    tg.save(path, 1.0)
    with paused() as killed, paused() as running:
        killed.kill()
        killed.wait()
        assert tg.load(path, like=0.0) == 1.0 and len(list(path.parent.iterdir())) == 3
        tg.save(path, 3.0)
        assert len(list(path.parent.iterdir())) == 2
        running.communicate(b"\n")
    assert running.returncode == 0
    assert tg.load(path, like=0.0) == 2.0 and list(path.parent.iterdir()) == [path]


def test_saves_that_overlap_all_succeed(path):
    def save_and_load(number):
        tg.save(path, np.full(1000, number))
        return np.ptp(tg.load(path, like=np.zeros(1000, int)))

    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(save_and_load, range(200)))
    assert list(path.parent.iterdir()) == [path]
