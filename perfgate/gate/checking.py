"""Step 4: is head right? A kernel that is not gets no speed verdict."""

from dataclasses import dataclass, field, replace

import msgspec

from perfgate.errors import UnmeasurableError, UsageError
from perfgate.gate import trials, workloads
from perfgate.gate.building import Match
from perfgate.gate.heats import Heat, fault_note
from perfgate.gate.lab import Lab
from perfgate.gate.options import Options
from perfgate.gate.trials import Trial, Unplanned
from perfgate.results import Note, Row, Side, Verdict
from perfgate.worker.protocol import Binary, Check, Fault, FaultError, Prepare

_MOST_HANGS = 2
_DIFFERENCES = ("mismatch", "unwritten")


def check(match: Match, lab: Lab, options: Options) -> list[Row | Heat]:
    examiner = _Examiner(match, lab, options.seed)
    found: list[Row | Heat] = []
    try:
        lab.ready(match.head.spec.on_gpu)
        for trial in trials.plan(match, options):
            outcome = _unplanned(match, trial) if isinstance(trial, Unplanned) else examiner.examine(trial)
            found += [outcome] if outcome else []
            if isinstance(outcome, Row) and outcome.verdict == "broken":
                break  # Each further case would cost a new process, or a whole timeout.
    except UnmeasurableError as error:
        found.append(match.pair.row("unmeasured", Note("no-gpu", str(error))))
    rows = [each for each in found if isinstance(each, Row)]
    if failed := [row for row in rows if row.verdict in ("wrong", "broken")]:
        return [*failed]
    return found


def _unplanned(match: Match, trial: Unplanned) -> Row:
    row = match.pair.row("unmeasured", Note("incomparable", f"nothing to compare: {trial.reason}"))
    return msgspec.structs.replace(row, case=trial.name)


@dataclass
class _Examiner:
    match: Match
    lab: Lab
    seed: int
    base_faults: list[Fault] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    scales: dict[str, float] = field(default_factory=dict)

    def examine(self, trial: Trial) -> Row | Heat | None:
        try:
            return self._examine(trial)
        except FaultError as error:
            if error.fault.party != "reference":
                return self._row(trial, "unmeasured", error.fault.note)
            # A change may repair the reference, and base's may not know a case that head adds.
            if trial.workload.reference != (own := workloads.reference_of(self.match.head)):
                note = Note("base-reference", f"base's reference failed, and was not used: {error}")
                workload = msgspec.structs.replace(trial.workload, reference=own)
                return self.examine(replace(trial, workload=workload, notes=(*trial.notes, note)))
            spec = self.match.head.spec
            raise UsageError(f"{spec.path(spec.reference or '')}: {error} (case {trial.name!r})") from None

    def _examine(self, trial: Trial) -> Row | Heat | None:
        self.notes = []
        setup = self._setup(trial)
        paired = "base" in trial.workload.calls
        base_fault = self._check_base(setup) if paired else None
        head_fault = self._check(setup, "head")
        differs = None
        if self.match.pair.new_outputs and paired:
            if base_fault and base_fault.note.code in _DIFFERENCES:
                differs, base_fault = fault_note(base_fault), None
            elif head_fault and head_fault.note.code in _DIFFERENCES and not (base_fault or trial.workload.reference):
                differs, head_fault = fault_note(head_fault), self._check(self._setup(trial), "head")
        if head_fault:
            also = [Note("base-too", f"base fails here too: {base_fault.note.text}")] if base_fault else []
            return self._row(trial, head_fault.verdict, fault_note(head_fault), *also)

        setup = msgspec.structs.replace(setup, scales=self.scales)
        if differs:
            row = self._row(trial, "wrong", Note("outputs-differ", f"the outputs have changed; {differs.text}"))
            return Heat(self.match, row, setup, ("base", "head"), agree=False) if trial.timed else None
        if paired and not base_fault:
            return Heat(self.match, self._row(trial, "same"), setup, ("base", "head")) if trial.timed else None
        if not base_fault and not trial.timed:
            return None
        row = self._row(trial, "fixed", fault_note(base_fault)) if base_fault else self._row(trial, trial.solo or "new")
        if not trial.workload.reference:
            unchecked = Note("no-reference", "there is no reference, so nothing says that head's values are right")
            row = msgspec.structs.replace(row, notes=(*row.notes, unchecked))
        return Heat(self.match, row, setup, ("head",)) if trial.timed else row

    def _check_base(self, setup: Prepare) -> Fault | None:
        hangs = [fault for fault in self.base_faults if fault.note.code == "hang"]
        if len(hangs) >= _MOST_HANGS:
            return Fault("base", "broken", Note("hang", "hung on smaller cases, and was not run on this one"))
        others = self.lab.ready(self.match.head.spec.on_gpu).loaded - {setup.binaries["base"].path}
        fault = self._check(setup, "base")
        if fault and others and not self.base_faults:
            # A failing base excuses head from the race, so it must not be the victim of other code in the process.
            self.lab.renew()
            fault = self._check(setup, "base")
        self.base_faults += [fault] if fault else []
        return fault

    def _check(self, setup: Prepare, side: Side) -> Fault | None:
        """Raises for a fault that is not the side's own."""
        try:
            reply = self.lab.ready(self.match.head.spec.on_gpu).ask(setup, Check(side))
        except FaultError as error:
            if error.fault.party in ("perfgate", "reference") or error.fault.verdict == "unmeasured":
                raise
            return error.fault
        self.notes += reply.notes
        self.scales = reply.scales
        return None

    def _setup(self, trial: Trial) -> Prepare:
        binaries: dict[Side, Binary] = {}
        for side in trial.workload.calls:
            entrant = self.match.head if side == "head" else self.match.base
            assert entrant is not None
            built = entrant.built
            binaries[side] = Binary(str(built.path), entrant.spec.kind, built.symbol, built.signature.returns)
        return Prepare(trial.workload, binaries, self.seed)

    def _row(self, trial: Trial, verdict: Verdict, *notes: Note) -> Row:
        row = self.match.pair.row(verdict, *notes, *trial.notes, *dict.fromkeys(self.notes))
        return msgspec.structs.replace(
            row, case=trial.name, values=trial.workload.values, file=self.match.head.built.file
        )
