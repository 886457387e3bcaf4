import pytest

import tangential as tg
from tangential import _optimize
from tangential._runtime import pipeline


@pytest.mark.parametrize("optimize", ["0", "1"])
@pytest.mark.parametrize("stage", ["prepare", "differentiate", "finish"])
def test_the_verifier_runs_after_each_stage(stage, optimize, monkeypatch, tmp_path):
    if optimize == "0":
        stage = {"prepare": "lower"}.get(stage, "differentiate")
    owner = pipeline if stage == "differentiate" else _optimize
    original = getattr(owner, stage)

    def careless(program, *rest):
        result = original(program, *rest)
        program.entry.body.operations.reverse()
        return result

    monkeypatch.setattr(owner, stage, careless)
    monkeypatch.setenv("TANGENTIAL_VERIFY", "1")
    monkeypatch.setenv("TANGENTIAL_OPTIMIZE", optimize)
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    with pytest.raises(AssertionError, match="malformed IR"):
        tg.gradient(lambda x: x * x * x)(1.0)
