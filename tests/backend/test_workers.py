import signal
import threading

import pytest

import tangential as tg
from tangential._backend import compiler, workers


def test_results_and_errors_come_back():
    assert workers.results(workers.start([lambda: divmod(7, 2), lambda: 5])) == [(3, 1), 5]
    with pytest.raises(ZeroDivisionError):
        workers.results(workers.start([lambda: divmod(7, 0)]))


def test_ctrl_c_does_not_wait_for_llvm_and_the_next_call_works(monkeypatch, tmp_path):
    released, finished, original = threading.Event(), threading.Event(), compiler.to_object_code

    def slow(*arguments):
        try:
            signal.raise_signal(signal.SIGINT)
            released.wait(60)
        finally:
            finished.set()
        return original(*arguments)

    slope = tg.gradient(lambda x: x * x * x)
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(compiler, "to_object_code", slow)
            slope(2.0)
        assert not finished.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)
    assert slope(2.0) == 12.0
