import numpy as np
import pytest

import tangential as tg
from tangential._frontend import entry
from tangential._frontend.state.plan import Decision, Plan, Restart
from tangential._frontend.values.layouts import Layout


def test_only_a_new_decision_asks_for_another_attempt():
    plan = Plan()
    with pytest.raises(Restart):
        plan.retrace(Decision.REFUSED, "site", detail="first")
    assert plan.is_stale and plan.has(Decision.REFUSED, "site") and not plan.has(Decision.UNROLLED, "site")
    plan.begin_attempt()
    plan.retrace(Decision.REFUSED, "site", detail="second")
    plan.decide(Decision.UNROLLED, "site")
    assert not plan.is_stale and plan.sites(Decision.REFUSED) == {"site": "first"}


@pytest.mark.parametrize(("decision", "are_kept"), [(Decision.IN_MEMORY, False), (Decision.UNROLLED, True)])
def test_a_decision_about_objects_drops_the_layouts(decision, are_kept):
    plan = Plan()
    plan.layouts["other", list] = Layout(list, "other")
    assert plan.revise(decision, ["site"])
    assert bool(plan.layouts) == are_kept


def test_spans_only_join():
    plan = Plan()
    assert plan.span("ab") and plan.span("cd") and not plan.span("ba")
    assert len(set(plan.sites(Decision.SPANNED).values())) == 2
    assert plan.span("bc") and len(set(plan.sites(Decision.SPANNED).values())) == 1


def test_a_path_has_one_number():
    plan = Plan()
    assert plan.path(0, "f") == plan.path(0, "f") != plan.path(0, "g")


def histories(x, steps):
    positions, speeds, labels = [], [], []
    for step in range(steps):
        x = np.sin(x)
        positions.append(x)
        speeds.append(x * x)
        labels.append(step)
    return sum(positions) + sum(speeds) * labels[-1]


def read_before_it_widens(x, steps):
    found, total = [], 0.0
    for step in range(steps):
        total += found[-1] if found else x
        found.append(step if step % 2 else x * total)
    return total


def test_lists_that_one_loop_fills_take_one_more_attempt_in_all(monkeypatch, tmp_path):
    attempts, original = [], entry._attempt
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(entry, "_attempt", lambda *given: attempts.append(True) or original(*given))
    assert tg.compiled(histories)(np.float64(0.5), 30) == pytest.approx(histories(0.5, 30))
    assert len(attempts) == 2


@pytest.mark.parametrize("function", [histories, read_before_it_widens])
def test_derivatives_through_lists_whose_layouts_widen(function):
    assert tg.value_with_gradient(function)(0.5, 21)[0] == pytest.approx(function(0.5, 21))
    tg.check_gradient(function, 0.5, 21)
