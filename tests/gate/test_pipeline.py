"""Sampling, confirmation and the rule against loosening, with a scripted runner."""

import functools

import pytest

import perfgate
from gate.scripted import ScriptedKind, declare, run_gate
from perfgate.baselines.acceptances import Acceptance
from perfgate.gate.run import Interrupted
from perfgate.kinds.registry import KINDS
from perfgate.spec.settings import Settings
from toys import codes, kernel, said, verdicts

TWO_CASES = {"cases": {"large": {"n": 100}, "small": {"n": 1}}}


@pytest.fixture(autouse=True)
def log(monkeypatch):
    monkeypatch.setitem(KINDS, "scripted", ScriptedKind())
    return KINDS["scripted"].log


@pytest.fixture
def gate(tmp_path):
    return functools.partial(run_gate, tmp_path)


def test_a_new_kind_is_gated_from_git_like_any_other(project):
    project.commit({"kernels/toy/kernel.toml": "[script]\nmicros = [100]"})
    project.commit({"kernels/toy/kernel.toml": "[script]\nmicros = [150]"})
    result = perfgate.compare("HEAD~", "HEAD", project.path)
    assert verdicts(result) == {"toy:main": "slower"}
    assert result.exit_code == 1
    assert "+micros = [150]" in result.diffs["toy"]
    assert "perfgate accept toy --up-to" in said(result)
    assert verdicts(perfgate.compare("HEAD", "HEAD", project.path)) == {"toy": "identical"}


def test_a_kind_refuses_the_keys_of_another(project):
    project.commit({"kernels/toy/kernel.toml": 'flags = "-O2"\n[script]'})
    with pytest.raises(perfgate.UsageError, match="flags: does not apply to a script"):
        perfgate.compare("HEAD", "HEAD", project.path)


def test_versions_of_different_families_are_not_compared(project):
    project.commit(kernel())
    project.commit({"kernels/double/kernel.toml": "[script]"})
    result = perfgate.compare("HEAD~", "HEAD", project.path)
    assert verdicts(result) == {"double:main": "unmeasured"}
    assert result.exit_code == 3
    assert "base is a function that perfgate calls, and head is a script" in said(result)


def test_equal_times_take_enough_calls_to_show_a_rare_slow_one_and_no_confirmation(gate, log):
    (row,) = gate(declare(), declare()).rows
    assert row.verdict == "same"
    assert len(row.head.samples_ns) == 100
    assert log == [("check", "main"), ("time", "main", 0)]


def test_noisy_times_double_the_sample_until_the_rule_decides(gate):
    (row,) = gate(declare(noise=0.1), declare(noise=0.1)).rows
    assert row.verdict == "same"
    assert len(row.head.samples_ns) in (100, 200, 400, 800)


def test_the_budget_ends_an_undecided_row(gate):
    result = gate(declare(noise=0.1), declare(noise=0.1), budget=1e-9)
    assert verdicts(result) == {"k:main": "inconclusive"}
    assert len(result.rows[0].head.samples_ns) == 50
    assert codes(result) == {"budget"}


def test_repeat_fixes_the_number_of_samples(gate):
    result = gate(declare(), declare(micros=[200]), repeat=2)
    assert verdicts(result) == {"k:main": "inconclusive"}
    assert len(result.rows[0].head.samples_ns) == 2
    assert codes(result) == {"too-few"}


def test_samples_that_rule_nothing_out_do_not_pass(gate):
    assert gate(declare(), declare(), repeat=2).exit_code == 3
    assert gate(declare(noise=2), declare(noise=2), budget=1e-9).exit_code == 3
    assert gate(declare(noise=0.1), declare(noise=0.1), repeat=100).exit_code == 0


@pytest.mark.parametrize("noise", [0, 0.02])
def test_one_slow_call_in_twenty_blocks(gate, noise):
    results = [gate(declare(slow_share=noise), declare(slow_share=noise + 0.05), seed=seed) for seed in range(40)]
    assert sum(result.exit_code == 1 for result in results) >= 39


def test_slow_calls_on_both_sides_raise_no_alarm(gate):
    assert all(gate(declare(slow_share=0.03), declare(slow_share=0.03), seed=seed).passed for seed in range(20))


@pytest.mark.parametrize(("micros", "verdict"), [(100, "same"), (106, "slower"), (94, "faster")])
def test_runs_that_drift_together_are_judged_by_their_ratios(gate, micros, verdict):
    (row,) = gate(declare(), declare(micros=[micros], drift=0.15, unit="runs"), repeat=20).rows
    assert row.verdict == verdict
    assert row.change == pytest.approx(micros / 100 - 1, abs=0.003)


@pytest.mark.parametrize(
    ("micros", "findings", "verdict", "runs"),
    [
        ([120], 2, "slower", 2),
        ([80], 2, "faster", 2),
        ([120, 100, 120], 2, "slower", 3),
        ([120, 100, 100], 2, "same", 3),
        ([120, 100, 80], 2, "inconclusive", 3),
        ([120], 4, "slower", 4),
        ([120, 120, 100, 120, 100], 4, "inconclusive", 5),
        ([80, 80, 100, 80, 100], 4, "same", 5),
    ],
)
def test_a_change_counts_only_if_fresh_processes_find_it_again(gate, log, micros, findings, verdict, runs):
    result = gate(declare(), declare(micros=micros, findings=findings))
    assert verdicts(result) == {"k:main": verdict}
    assert [each[2] for each in log if each[0] == "time"] == list(range(runs))
    assert log.count(("restart", "main")) == runs - 1
    assert ("unconfirmed" in codes(result)) == (verdict in ("same", "inconclusive"))


@pytest.mark.parametrize(
    ("micros", "interval", "code"), [([168, 79, 79], (-0.21, 0.68), 3), ([110, 90, 90], (-0.1, 0.1), 0)]
)
def test_runs_that_disagree_rule_out_only_what_none_of_them_found(gate, micros, interval, code):
    result = gate(declare(), declare(micros=micros, findings=4))
    assert verdicts(result) == {"k:main": "inconclusive"}
    assert result.rows[0].interval == pytest.approx(interval, abs=0.02)
    assert result.exit_code == code


@pytest.mark.parametrize(
    ("device", "call", "clock", "interval", "code"),
    [
        ([100, 100, 90], [900, 200, 200], "call", (0, 3.5), 3),
        ([180, 100, 100], [200, 150, 150], "device", (0, 0.8), 3),
        ([100, 100, 90], [260, 200, 200], "device", (-0.1, 0), 0),
    ],
)
def test_runs_that_disagree_do_not_pass_on_another_clock(gate, device, call, clock, interval, code):
    result = gate(declare(call_micros=[200]), declare(micros=device, call_micros=call))
    assert verdicts(result) == {"k:main": "inconclusive"}
    assert result.exit_code == code
    assert result.rows[0].clock == clock
    assert result.rows[0].interval == pytest.approx(interval, abs=0.02)


def test_a_confirming_run_with_too_few_samples_rules_out_nothing(gate):
    result = gate(declare(), declare(micros=[110, 100], most_when_confirming=1))
    assert verdicts(result) == {"k:main": "inconclusive"}
    assert result.exit_code == 3
    assert result.rows[0].interval is None


def test_the_row_shows_the_confirming_run(gate):
    (row,) = gate(declare(), declare(micros=[150, 120])).rows
    assert row.change == pytest.approx(0.2, abs=0.005)


def test_every_case_is_checked_before_any_is_timed_and_the_smallest_first(gate, log):
    gate(declare(keys=TWO_CASES), declare(keys=TWO_CASES))
    assert log == [("check", "small"), ("check", "large"), ("time", "small", 0), ("time", "large", 0)]


def test_a_discovered_case_is_timed_before_the_next_is_checked(gate, log):
    result = gate(declare(discovers=["a"]), declare(discovers=["a", "b"]))
    assert verdicts(result) == {"k:a": "same", "k:b": "same"}
    assert log == [("check", "a"), ("time", "a", 0), ("check", "b"), ("time", "b", 0)]


def test_cases_that_share_their_runs_are_all_checked_first_and_confirmed_together(gate, log):
    base, head = (declare(discovers=["a", "b"], together=True, micros=[micros]) for micros in (100, 120))
    assert verdicts(gate(base, head)) == {"k:a": "slower", "k:b": "slower"}
    assert log[:4] == [("check", "a"), ("check", "b"), ("time", "a", 0), ("time", "b", 0)]
    assert log[4:] == [("restart", "a", "b"), ("time", "a", 1), ("time", "b", 1)]


def test_a_small_group_needs_fewer_repeats_than_a_suite_of_unknown_size(gate):
    def gated(together):
        return gate(*(declare(discovers=["a"], together=together, micros=[micros]) for micros in (100, 200)), repeat=6)

    assert "too-few" in codes(gated(together=False))
    assert verdicts(result := gated(together=True)) == {"k:a": "slower"}
    assert "too-few" not in codes(result)


def test_a_wrong_kernel_is_not_timed(gate, log):
    result = gate(declare(keys=TWO_CASES), declare(keys=TWO_CASES, wrong_above=50))
    assert verdicts(result) == {"k:large": "wrong"}
    assert all(each[0] == "check" for each in log)


def test_a_crash_ends_the_checks(gate, log):
    result = gate(declare(keys=TWO_CASES), declare(keys=TWO_CASES, crashes_when="checked"))
    assert verdicts(result) == {"k:small": "broken"}
    assert log == [("check", "small")]


def test_a_failure_while_timing_takes_away_the_speed_verdicts(gate):
    result = gate(declare(keys=TWO_CASES), declare(keys=TWO_CASES, crashes_when="timed on large"))
    assert verdicts(result) == {"k:large": "broken"}


@pytest.mark.parametrize(
    ("base", "verdict"), [(None, "new"), (declare(builds=False), "fixed"), (declare(crashes_when="checked"), "fixed")]
)
def test_head_is_timed_alone_where_base_cannot_run(gate, base, verdict):
    (row,) = gate(base, declare()).rows
    assert row.verdict == verdict
    assert row.base is None
    assert row.head.median_ns == pytest.approx(100_000, rel=0.01)


def test_an_interrupt_keeps_the_finished_rows(gate):
    with pytest.raises(Interrupted) as stop:
        gate(declare(keys=TWO_CASES), declare(keys=TWO_CASES, crashes_when="interrupted on large"))
    assert verdicts(stop.value.result) == {"k:small": "same", "k": "unmeasured"}
    assert stop.value.result.exit_code == 130


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (declare(), declare(keys={"threshold": "50%"}, micros=[120])),
        (declare(), declare(Settings(threshold=0.5), micros=[120])),
        (declare(keys={"threshold": "50%"}), declare(micros=[120])),
    ],
)
def test_the_stricter_threshold_applies(gate, base, head):
    assert verdicts(gate(base, head)) == {"k:main": "slower"}


def test_an_option_overrides_both_sides(gate):
    assert verdicts(gate(declare(), declare(micros=[120]), threshold="50%")) == {"k:main": "same"}


def test_head_cannot_drop_strict(gate):
    assert gate(declare(Settings(strict=True), noise=0.1), declare(noise=0.1), repeat=50).exit_code == 3
    assert gate(declare(noise=0.1), declare(noise=0.1), repeat=50).exit_code == 0


def test_head_cannot_drop_a_case(gate):
    result = gate(declare(keys=TWO_CASES), declare(keys={"cases": {"small": {"n": 1}}}, wrong_above=50))
    assert verdicts(result) == {"k:large": "wrong"}


def test_head_cannot_shrink_a_case_under_its_old_name(gate):
    result = gate(declare(keys={"cases": {"a": {"n": 100}}}), declare(keys={"cases": {"a": {"n": 1}}}))
    assert {row.case: row.values for row in result.rows} == {"a": {"n": 100}, "a (head)": {"n": 1}}


def test_a_renamed_case_runs_once(gate):
    result = gate(declare(keys={"cases": {"old": {"n": 5}}}), declare(keys={"cases": {"new": {"n": 5}}}))
    assert verdicts(result) == {"k:old": "same"}


def test_head_cannot_turn_a_timed_case_into_a_check(gate):
    head = declare(keys={"cases": {"small": {"n": 1}}, "checks": {"large": {"n": 100}}}, micros=[120])
    assert verdicts(gate(declare(keys=TWO_CASES), head)) == {"k:small": "slower", "k:large": "slower"}


def test_a_case_that_base_does_not_support_is_new(gate):
    base = declare(keys={"requires": "n < 50", "cases": {"small": {"n": 1}}})
    result = gate(base, declare(keys=TWO_CASES))
    assert verdicts(result) == {"k:small": "same", "k:large": "new"}
    assert "base cannot run it: it requires n < 50" in said(result)


@pytest.mark.parametrize(("micros", "verdict", "code"), [([100], "wrong", 0), ([120], "slower", 1)])
def test_accepting_new_outputs_accepts_no_slowdown(gate, micros, verdict, code):
    result = gate(declare(), declare(answer=1, micros=micros), [Acceptance("why", outputs=True)])
    assert verdicts(result) == {"k:main": verdict}
    assert result.exit_code == code


@pytest.mark.parametrize(("limit", "code"), [(0.3, 0), (0.1, 1)])
def test_an_accepted_slowdown_has_a_limit(gate, limit, code):
    result = gate(declare(), declare(micros=[120]), [Acceptance("why", up_to=limit)])
    assert result.exit_code == code
    assert ("over-accepted" in codes(result)) == bool(code)
