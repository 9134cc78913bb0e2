"""Steps 5 to 7 over all cases: race each one, and make fresh processes confirm every change."""

import functools
import itertools
from collections.abc import Iterator

import msgspec

from perfgate.errors import UnmeasurableError
from perfgate.gate.heats import Heat, fault_note
from perfgate.gate.lab import Lab
from perfgate.gate.options import Options, Progress
from perfgate.gate.race import CHANGED, FIRST_BATCH, Race, Rules, race
from perfgate.results import Note, Reading, Row, Verdict
from perfgate.worker.protocol import Check, Fault, FaultError

_STRESS_CALLS = 100
_FINDINGS, _FINDINGS_IN_GUESTS = 2, 4
"""How many races must find a change. A process of its own has its own luck, and an autotuner may choose anew in it."""


def time_all(heats: dict[Heat, float], lab: Lab, budget: float, options: Options, progress: Progress) -> Iterator[Row]:
    """`heats` gives each one's threshold."""
    rows: dict[Heat, Row] = {}
    races: dict[Heat, list[Race]] = {heat: [] for heat in heats}
    for attempt in itertools.count():
        if not (pending := [heat for heat in heats if heat not in rows]):
            break
        if attempt and not all(each.spec.in_guest for heat in pending for each in heat.match.entrants):
            lab.renew()
        for done, heat in enumerate(pending):
            doing = f"{'Confirming' if attempt else 'Timing'} {heat.label}"
            show = functools.partial(progress, doing, done, len(pending))
            show()
            rules = Rules(heats[heat], budget, len(heats), options.warmup, options.repeat)
            try:
                races[heat].append(race(heat, lab, rules, attempt, show))
                in_guests = heat.match.has_guests and not heat.match.bench(lab).apart
            except FaultError as error:
                rows[heat] = _interrupted(heat, error.fault, lab)
            except UnmeasurableError as error:
                rows[heat] = _amend(heat.row, "unmeasured", Note("no-gpu", str(error)))
            else:
                if row := _conclude(heat, races[heat], _FINDINGS_IN_GUESTS if in_guests else _FINDINGS, rules):
                    rows[heat] = row
                elif heat.on_gpu and not attempt and not heat.match.has_guests:
                    lab.expect_renewal()
            if heat in rows:
                yield rows[heat]


def _conclude(heat: Heat, races: list[Race], needed: int, rules: Rules) -> Row | None:
    """None while another process is needed. One dissent is outvoted, and a second is not."""
    first, last = races[0], races[-1]
    if len(heat.sides) == 1:
        return msgspec.structs.replace(heat.row, head=first.side("head"), clock=first.clock)
    found = first.judgement.verdict
    dissent = [each for each in races if each.judgement.verdict != found]
    # A confirming race is the one reported: the first was picked for looking extreme.
    if found not in CHANGED or len(races) - len(dissent) == needed:
        return _row(heat, last, last.judgement.verdict, rules)
    if len(dissent) < 2:
        return None
    changes = ", ".join(f"{each.judgement.change:+.1%}" for each in races)
    note = Note(
        "unconfirmed", f"looked {found} at first, which fresh processes did not confirm (the races gave {changes})"
    )
    if all(each.judgement.verdict == "same" for each in races[1:]):
        return _row(heat, last, "same", rules, note)
    ordered = sorted(races, key=lambda each: each.judgement.change)
    middle = min(ordered[(len(races) - 1) // 2 : len(races) // 2 + 1], key=lambda each: abs(each.judgement.change))
    return _row(heat, middle, "inconclusive", rules, note)


def _row(heat: Heat, result: Race, verdict: Verdict, rules: Rules, *notes: Note) -> Row:
    judgement = result.judgement
    readings = tuple(
        Reading(
            clock,
            each.verdict,
            each.change,
            each.interval,
            each.p,
            each.threshold,
            result.side("base", clock).median_ns,
            result.side("head", clock).median_ns,
        )
        for clock, each in result.judgements.items()
    )
    return msgspec.structs.replace(
        heat.row,
        verdict=verdict,
        change=judgement.change,
        interval=judgement.interval,
        p=judgement.p,
        threshold=judgement.threshold,
        clock=result.clock,
        base=result.side("base"),
        head=result.side("head"),
        clocks=readings,
        notes=(*notes, *_caveats(result, rules), *heat.row.notes),
    )


def _caveats(result: Race, rules: Rules) -> Iterator[Note]:
    judgement, calls = result.judgement, len(result.times[result.clock]["head"])
    if judgement.slow_calls:
        side = "head" if judgement.verdict == "slower" else "base"
        yield Note("slow-calls", f"some of {side}'s calls are much slower than the rest, so the change compares means")
    if rules.repeat and calls < (least := _least_calls(rules)):
        text = f"--repeat {calls} is too few to reach significance, whatever the times; it takes at least {least}"
        yield Note("too-few", text)
        return
    for clock, each in result.judgements.items():
        if each.verdict == "inconclusive" and judgement.verdict != "slower":
            what = "call time" if clock == "call" else "time"
            hiding = f"a change of up to {each.interval[1]:+.1%}" if each.interval else "any change"
            advice = "raise --repeat" if rules.repeat else "raise --budget"
            advice += "" if calls < FIRST_BATCH else " or --threshold, or use a quieter machine"
            yield Note("budget", f"after {calls:,} calls a side, {hiding} in {what} could be hiding; {advice}")
    if result.clock == "call":
        device = result.judgements["device"]
        yield Note(
            "call-time", f"the time of the whole call, host work included; device time changed {device.change:+.1%}"
        )


def _least_calls(rules: Rules) -> int:
    from perfgate.stats import rule

    return rule.least_samples(rule.alpha_for(1, rules.rows))


def _interrupted(heat: Heat, fault: Fault, lab: Lab) -> Row:
    if fault.party == "head":
        return _amend(heat.row, fault.verdict, fault_note(fault))
    if fault.party == "base" and _base_fails_alone(heat, lab):
        return _amend(heat.row, "fixed", fault_note(fault))
    if fault.party == "base":
        suspicion = Note("base-unstable", "base does not fail on its own, so head may be damaging the process")
        return _amend(heat.row, "unmeasured", fault_note(fault), suspicion)
    return _amend(heat.row, "unmeasured", fault.note)


def _base_fails_alone(heat: Heat, lab: Lab) -> bool:
    lab.renew()
    try:
        for redraw in (False, True):
            heat.match.bench(lab).ask(heat.setup, Check("base", _STRESS_CALLS, redraw))
    except FaultError as error:
        return error.fault.party == "base" and error.fault.verdict != "unmeasured"
    return False


def _amend(row: Row, verdict: Verdict, *notes: Note) -> Row:
    return msgspec.structs.replace(row, verdict=verdict, notes=(*notes, *row.notes))
