import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees
from tangential._frontend import entry
from tangential._frontend.state.plan import Decision, Plan, Restart
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import ITEM, Layout


def test_only_a_new_decision_asks_for_another_attempt():
    plan = Plan()
    with pytest.raises(Restart):
        plan.retrace(Decision.REFUSED, "site", detail="first")
    assert plan.is_stale and plan.has(Decision.REFUSED, "site") and not plan.has(Decision.UNROLLED, "site")
    plan.begin_attempt()
    plan.retrace(Decision.REFUSED, "site", detail="second")
    plan.decide(Decision.UNROLLED, "site")
    assert not plan.is_stale and plan.sites(Decision.REFUSED) == {"site": "first"}


@pytest.mark.parametrize(
    ("decision", "site", "are_kept"),
    [
        (Decision.IN_MEMORY, "item", False),
        (Decision.IN_MEMORY, "other", True),
        (Decision.TABLE, "other", False),
        (Decision.UNROLLED, "item", True),
    ],
)
def test_a_decision_drops_the_layouts_that_may_not_fit_it(decision, site, are_kept):
    plan = Plan()
    layout = plan.layouts["list", list] = Layout(list, "list")
    layout.assign(ITEM, (1.0, Record(dict, {}, {"item"})))
    assert plan.revise(decision, [site])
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


@pytest.fixture
def attempts(monkeypatch, tmp_path):
    """The trace of each."""
    traces, original = [], entry._attempt
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(entry, "_attempt", lambda traced, *rest: traces.append(traced.trace) or original(traced, *rest))
    return traces


def test_lists_that_one_loop_fills_take_one_more_attempt_in_all(attempts):
    assert tg.compiled(histories)(np.float64(0.5), 30) == pytest.approx(histories(0.5, 30))
    assert len(attempts) == 2


@pytest.mark.parametrize("function", [histories, read_before_it_widens])
def test_derivatives_through_lists_whose_layouts_widen(function):
    assert tg.value_with_gradient(function)(0.5, 21)[0] == pytest.approx(function(0.5, 21))
    tg.check_gradient(function, 0.5, 21)


def smoothed(x, count, log):
    log["calls"] += 1
    kept = []
    for item in x:
        if item > 0.1:
            kept.append(item)
    return np.array([np.sin(item) + count for item in sorted(kept)])


def in_many_stages(x):
    log = {"calls": 0}
    x = smoothed(smoothed(smoothed(smoothed(x, 1, log), 2, log), 3, log), 4, log)
    x = smoothed(x, 5, log)
    if x[0] > 0:
        x = smoothed(x, 6, log)
    else:
        return 0.0
    x = smoothed(x, 7, log)
    return np.sum(smoothed(x, 8, log) ** 2) * log["calls"]


def test_the_attempts_do_not_grow_with_the_number_of_lists(attempts):
    assert_gradient_agrees(in_many_stages, np.linspace(0.02, 1.0, 30))
    assert len(attempts[-1].plan.sites(Decision.IN_MEMORY)) >= 24
    assert len(attempts) <= 6


def test_a_scout_decides_what_restarts_would(attempts, monkeypatch):
    x = np.linspace(0.02, 1.0, 30)
    scouted = str(tg.explain(in_many_stages, x))
    monkeypatch.setattr(Plan, "may_scout", False)
    assert str(tg.explain(in_many_stages, x)) == scouted
    assert len(attempts) > 24


def root_of_total(x):
    total = sum([item for item in x if item > 0.1]) + sum([item * item for item in x if item > 0.5])
    root = total
    while abs(root * root - total) > 1e-12:
        root = (root + total / root) / 2
    return root


def test_a_rehearsal_starts_from_the_plan_of_its_call(attempts):
    assert_gradient_agrees(root_of_total, np.linspace(0.02, 1.0, 30))
    rehearsed = {trace.plan for trace in attempts if trace.plan.rehearsal}
    assert rehearsed and not any(plan.restarts for plan in rehearsed)
