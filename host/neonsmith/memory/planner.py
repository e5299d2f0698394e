"""Gives every tensor of a model its address."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from neonsmith.alignment import round_up
from neonsmith.errors import require
from neonsmith.graph import Graph, Tensor
from neonsmith.memory.arena import Span, pack
from neonsmith.memory.branches import Condition, conditions
from neonsmith.memory.constants import Constants, lay_out
from neonsmith.memory.views import Buffer, Space, Views
from neonsmith.workload import Copy, Workload

WORKSPACE_BYTES = 2**31 - 1  # so that the header's sizes add up in an int, and fit a 32-bit board


@dataclass(frozen=True)
class Place:
    space: Space
    index: int  # among the caller's inputs or outputs
    offset: int


@dataclass(frozen=True)
class MemoryPlan:
    places: Mapping[Tensor, Place]
    copies: Mapping[Workload, Sequence[Copy]]  # those that did not become views
    conditions: Mapping[Workload, Sequence[Condition]]
    before: Sequence[Copy]  # from the caller's buffers
    after: Sequence[Copy]  # to the caller's buffers and to the state
    reset: Sequence[Copy]  # the states that do not start as zeros
    constants: Constants
    arena_bytes: int
    state_bytes: int
    scratch_bytes: int


def plan_memory(
    graph: Graph, workloads: Sequence[Workload], *, inputs_have_slack: bool = False, model_bytes: int | None = None
) -> MemoryPlan:
    """`inputs_have_slack` says that kernels may read past the ends of the inputs where they lie.

    Given the `model_bytes` of the weights before they were packed, it keeps a large program near that size.
    """
    views, needs = Views(graph, workloads, inputs_have_slack), conditions(graph, workloads)
    initial = [(Tensor.constant(state.initial), state.before) for state in graph.states]
    reset = [Copy(value, state, state.info.nbytes) for value, state in initial if any(value.value.tobytes())]
    steps = [
        _copied(views.before),
        *([*w.inputs, *w.outputs, *_copied(w.copies), *(flag for flag, _ in needs[w])] for w in workloads),
        _copied([*views.after, *reset]),
    ]
    first = {tensor: step for step, tensors in reversed(list(enumerate(steps))) for tensor in tensors}
    last = {tensor: step for step, tensors in enumerate(steps) for tensor in tensors}
    buffers = list(dict.fromkeys([*map(views.buffer, last), *views.buffers.values()]))

    def spans(buffer: Buffer) -> list[Span]:
        return [Span(at, at + views.extent(t), first[t], last[t]) for t, at in buffer.offsets.items() if t in last]

    starts = dict.fromkeys(buffers, 0)
    private = dict.fromkeys(views.buffer(tensor) for workload in workloads for tensor in workload.private)
    *offsets, reserved = accumulate((round_up(views.reach(buffer)) for buffer in private), initial=0)
    starts.update(zip(private, offsets, strict=True))
    in_arena = [buffer for buffer in buffers if buffer.space == "arena" and buffer.nbytes and buffer not in private]
    starts.update(zip(in_arena, (reserved + at for at in pack([spans(buffer) for buffer in in_arena])), strict=True))
    reaches = {buffer.owner: views.reach(buffer) for buffer in buffers if buffer.space == "weights"}
    recipes = {tensor: recipe for workload in workloads for tensor, recipe in workload.recipes.items()}
    constants, state_bytes = lay_out(reaches, recipes, model_bytes), 0
    for buffer in buffers:
        if buffer.space == "weights":
            buffer.space, starts[buffer] = constants.places[buffer.owner]
        elif buffer.space == "state":
            starts[buffer] = state_bytes
            state_bytes = round_up(state_bytes + views.reach(buffer))
    arena_ends = (starts[buffer] + views.reach(buffer) for buffer in buffers if buffer.space == "arena")
    plan = MemoryPlan(
        places={t: Place(b.space, b.index, starts[b] + at) for b in buffers for t, at in b.offsets.items()},
        copies=views.copies,
        conditions=needs,
        before=views.before,
        after=views.after,
        reset=reset,
        constants=constants,
        arena_bytes=round_up(max(arena_ends, default=0)),
        state_bytes=state_bytes,
        scratch_bytes=round_up(max((workload.scratch_bytes for workload in workloads), default=0)),
    )
    _check_workspace(plan.arena_bytes + plan.state_bytes + plan.scratch_bytes)
    return plan


def _check_workspace(nbytes: int) -> None:
    require(
        nbytes <= WORKSPACE_BYTES,
        f"The model needs {nbytes:,} bytes of working memory, and the limit is {WORKSPACE_BYTES:,}. "
        "Give it smaller inputs with --shape.",
    )


def _copied(copies: Iterable[Copy]) -> list[Tensor]:
    return [tensor for copy in copies for tensor in (copy.source, copy.target)]
