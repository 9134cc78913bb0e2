"""Makes one workload for two sides whose signatures and declarations may differ.

The buffers, inputs and reference are those of one side, the owner. The other side is fitted to them.
"""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from perfgate import messages
from perfgate.build import import_paths
from perfgate.errors import UnmeasurableError
from perfgate.kinds.called.kind import kind_of
from perfgate.kinds.runner import BuiltPair, BuiltVersion
from perfgate.results import Note, Side, Values
from perfgate.spec import text_values
from perfgate.spec.documents import decode, shown, suggest
from perfgate.spec.model import Case
from perfgate.spec.signature import element_types
from perfgate.spec.workload import BufferPlan, Call, Workload, plan_buffers


def make(pair: BuiltPair, owner: Side, values: dict[Side, Values]) -> Workload:
    """Raises `UnmeasurableError` or `UsageError` if a side in `values` cannot be given the owner's buffers."""
    own = pair.side(owner)
    buffers = _plans(own, values[owner])
    calls = {owner: _call(own, values[owner], {name: name for name in buffers})}
    for side in values.keys() - {owner}:
        other = pair.side(side)
        passed = _fit_buffers(buffers, _plans(other, values[side]), pointer_aliases(own, other), side)
        calls[side] = _call(other, values[side], passed)
    plans = tuple(replace(plan, tolerances=_tolerances(pair, owner, plan, buffers)) for plan in buffers.values())
    return with_reference(Workload(values[owner], plans, own.spec.memory, calls), own)


def _tolerances(
    pair: BuiltPair, owner: Side, plan: BufferPlan, buffers: dict[str, BufferPlan]
) -> tuple[tuple[float | None, float | None], ...]:
    """Returns the owner's rtol and atol for one buffer, and head's. A buffer's own come before its kernel's."""
    has_float_output = any(each.is_output and "float" in each.dtype for each in buffers.values())
    found = []
    for side in (pair.side(owner), pair.head):
        rtol, atol = side.version.tolerance
        if "float" not in plan.dtype:  # An rtol that is meant for floats would let a large index be off by one.
            rtol = None if has_float_output else side.spec.rtol
        own = side.spec.buffers.get(plan.name) or pair.side(owner).spec.buffers.get(plan.name)
        if own:
            rtol, atol = rtol if own.rtol is None else own.rtol, atol if own.atol is None else own.atol
        found.append((rtol, atol))
    return tuple(found)


def _fit_buffers(
    buffers: dict[str, BufferPlan], wanted: dict[str, BufferPlan], aliases: dict[str, str], side: Side
) -> dict[str, str]:
    """Returns the buffer for each of the other side's pointers, and adds to `buffers` those that only it has."""
    passed = {}
    for name, plan in wanted.items():
        shared = buffers[aliases[name]] if name in aliases else None
        if shared and shared.role == "scratch" and shared != replace(plan, name=shared.name):
            shared = None
        if shared is None:
            # The owner does not write it, so there is nothing to compare it with.
            own = f"{name} of {side}" if name in buffers else name
            shared = buffers[own] = replace(plan, name=own, role="scratch" if plan.is_output else plan.role)
        elif plan.nbytes > shared.nbytes:
            raise UnmeasurableError(f"the shape of {name} differs between the sides, {shared.shape} and {plan.shape}")
        passed[name] = shared.name
    return passed


def pointer_aliases(owner: BuiltVersion, other: BuiltVersion) -> dict[str, str]:
    """Maps the other side's pointer names to the owner's. Raises if the two cannot share a workload."""
    if (owner.spec.device, owner.spec.memory) != (other.spec.device, other.spec.memory):
        raise UnmeasurableError("the sides differ in where they run or in the memory that they take")
    ours, theirs = (element_types(each.spec, each.built.signature) for each in (owner, other))
    aliases = {name: name for name in theirs if name in ours}
    for name in aliases:
        (our_type, role), their_type = ours[name], theirs[name][0]
        if our_type != their_type and role != "scratch":
            raise UnmeasurableError(f"the type of {name} differs between the sides, {our_type} and {their_type}")
    # A renamed pointer is matched with the next one left over that has the same type and role.
    spare = [name for name in ours if name not in theirs]
    for name in theirs:
        alike = [each for each in spare if ours[each] == theirs[name]]
        if name not in ours and alike:
            spare.remove(alike[0])
            aliases[name] = alike[0]
    if not any(ours[name][1] in ("out", "inout") for name in aliases.values()):
        raise UnmeasurableError("the sides have no output in common")
    return aliases


def needed_values(side: BuiltVersion) -> set[str]:
    """Returns the names of the values that it takes to call this side."""
    spec = side.spec
    expressions = [size for buffer in spec.buffers.values() for size in buffer.shape]
    expressions += [each for buffer in spec.buffers.values() if buffer.init for each in buffer.init.arguments]
    if spec.launch:
        expressions += [*spec.launch.grid, *spec.launch.block, spec.launch.shared]
    scalars = {parameter.name for parameter in side.built.signature.of_form("scalar")}
    return scalars.union(*(expression.names for expression in expressions))


def unused_values(side: BuiltVersion, case: Case) -> Iterator[Note]:
    """A mistyped name would otherwise leave an argument at its default."""
    spec = side.spec
    known = needed_values(side) | case.used_by_others | {each.name for each in side.built.signature.parameters}
    known = known.union(*(each.names for each in (spec.requires, spec.flops, spec.bytes) if each))
    reference = decode(side.version.tree.read(spec.path(spec.reference)) or b"") if spec.reference else ""
    values = text_values.decoded(case.values)
    for name in values:
        if name not in known and not re.search(rf"\b{re.escape(name)}\b", reference):
            advice = suggest(name, known - values.keys())
            yield messages.UNUSED_CASE_VALUE(
                name=shown(name), advice=f"; {advice}" if advice else "", file=side.version.file
            )


def completed(case: Case, other: BuiltVersion) -> Values:
    """Returns the case's values, with those that only the other side needs taken from that side's nearest case."""
    lacking = needed_values(other) - text_values.decoded(case.values).keys()
    if not lacking:
        return case.values
    nearest = [each for each in other.spec.cases if each.name == case.name]
    nearest += [each for each in other.spec.cases if _agree(each.values, case.values)]
    if not nearest:
        names = ", ".join(sorted(lacking))
        raise UnmeasurableError(f"the other side has no case {case.name!r} to give {names} a value")
    return {key: value for key, value in nearest[0].values.items() if text_values.name_in(key) in lacking} | case.values


def nbytes(side: BuiltVersion, values: Values) -> int:
    return sum(plan.nbytes for plan in _plans(side, values).values())


def with_reference(workload: Workload, side: BuiltVersion) -> Workload:
    spec, tree = side.spec, side.version.tree
    if spec.reference is None:
        return replace(workload, reference_file=None, has_reference=False, has_check=False)
    file = spec.path(spec.reference)
    root = tree.checkout_with([file]) if side.version.reference_stands_alone else tree.checkout()
    checkout = import_paths.checkout_for(tree, spec, root, file, posixpath.dirname(file))
    return replace(
        workload,
        reference_file=str(root / file),
        has_reference=spec.reference_decides,
        has_check=spec.has_check,
        reference_checkout=checkout,
        reference_arrays=spec.reference_arrays,
    )


def _agree(first: Values, second: Values) -> bool:
    """Whether two cases have a value in common, and none in which they differ."""
    ours, theirs = text_values.decoded(first), text_values.decoded(second)
    common = ours.keys() & theirs.keys()
    return bool(common) and all(ours[name] == theirs[name] for name in common)


def _plans(side: BuiltVersion, values: Values) -> dict[str, BufferPlan]:
    return plan_buffers(side.spec, side.built.signature, values)


def _call(side: BuiltVersion, values: Values, buffers: dict[str, str]) -> Call:
    return kind_of(side).plan_call(side.spec, side.built.signature, values, buffers)
