"""How long a compiled network would take on a kind of board, from its workloads' costs and its memory plan."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from neonsmith import cost
from neonsmith.codegen import WorkloadInfo, describe_workloads
from neonsmith.cost import Cost, Tuning
from neonsmith.cost.boards import known_boards
from neonsmith.cost.reuse import Touch, first_misses
from neonsmith.cost.work import Kind
from neonsmith.errors import UsageError
from neonsmith.graph import Graph, Tensor
from neonsmith.memory import MemoryPlan, plan_memory
from neonsmith.network import Network
from neonsmith.optimizer import OptimizedNetwork, optimize
from neonsmith.target import Target
from neonsmith.workload import Copy, Workload

# docs/estimating.md has the method of these figures.
CAVEAT = (
    "An estimate is modelled, not measured. Against published times on one thread, the machine model was within 6% "
    "for a Raspberry Pi 3B+ and 10% for a Pi 4, and about 15% too slow for a Pi 5. An estimate may stray 10% or so "
    "further. Other boards, and more threads, have not been compared with real times."
)


@dataclass(frozen=True)
class WorkloadEstimate(WorkloadInfo):
    cycles: int
    latency_us: float


@dataclass(frozen=True)
class Estimate:
    """One warm inference. Its time is modelled, and not measured."""

    on: str  # a kind of board, or a core
    cpu: str
    mhz: int
    threads: int
    cycles: int  # of the workloads, and of what is copied from and to the caller's buffers and the state
    latency_us: float
    memory_bytes: int  # the four below, with the scratch of every thread
    weight_bytes: int
    arena_bytes: int
    state_bytes: int
    scratch_bytes: int  # for each thread
    workloads: tuple[WorkloadEstimate, ...]  # in running order

    @staticmethod
    def of(optimized: OptimizedNetwork, threads: int | None = None, mhz: int | None = None) -> "Estimate":
        """Estimate a network on the target that it was optimised for, at its usual clock or at `mhz`.

        A kind of board has a thread for each big core, and never more. A core has one, unless `threads` says otherwise.
        """
        target = optimized.target
        if not is_modelled(target):
            raise UsageError(f"Only Arm cores can be estimated, and {target.cpu} is not one.")
        if threads is not None and threads < 1:
            raise UsageError(f"An estimate needs at least one thread, not {threads}.")
        cores = known_boards()[target.board_kind].cores if target.board_kind else threads or 1
        threads, tuning = min(threads or cores, cores), target.tuning.at(mhz or target.tuning.mhz)
        plan = plan_memory(optimized.graph, optimized.workloads)
        before, *each, after = _step_cycles(optimized.workloads, plan, tuning, threads)
        workloads = tuple(
            WorkloadEstimate(**asdict(info), cycles=round(cycles), latency_us=round(cycles) / tuning.mhz)
            for info, cycles in zip(
                describe_workloads(optimized), _costlier_branches(optimized.workloads, each, plan), strict=True
            )
        )
        cycles = round(before + after) + sum(workload.cycles for workload in workloads)
        return Estimate(
            on=target.name,
            cpu=target.cpu,
            mhz=tuning.mhz,
            threads=threads,
            cycles=cycles,
            latency_us=cycles / tuning.mhz,
            memory_bytes=plan.constants.nbytes + plan.arena_bytes + plan.state_bytes + threads * plan.scratch_bytes,
            weight_bytes=plan.constants.nbytes,
            arena_bytes=plan.arena_bytes,
            state_bytes=plan.state_bytes,
            scratch_bytes=plan.scratch_bytes,
            workloads=workloads,
        )


def estimate(network: Network | Graph, on: Target | str, *, threads: int | None = None, **options: Any) -> Estimate:
    """Optimise a network with `options` for a kind of board or a core, and estimate it. Nothing is compiled or run."""
    return Estimate.of(optimize(network, on, sketch=True, **options), threads)


def is_modelled(target: Target) -> bool:
    return target.architecture != "x86_64"


def _step_cycles(workloads: Sequence[Workload], plan: MemoryPlan, tuning: Tuning, threads: int) -> list[float]:
    """Return the cycles of the copies before the workloads, of each workload, and of the copies after them."""
    steps = [_copying(plan.before), *workloads, _copying(plan.after)]
    copies = [plan.before, *(plan.copies[workload] for workload in workloads), plan.after]
    costs = [step.whole_cost(tuning, copied) for step, copied in zip(steps, copies, strict=True)]
    touches = [list(_touches(*step, plan, threads)) for step in zip(steps, copies, costs, strict=True)]
    code_bytes = {touch.space: touch.nbytes for step in touches for touch in step if touch.kind == "code"}
    if sum(code_bytes.values()) <= 1024 * tuning.l1_kib:  # it stays in a cache of its own
        touches = [[touch for touch in step if touch.kind != "code"] for step in touches]
    return [
        cost.cycles(work, tuning, threads, step.rows, found)
        for step, work, found in zip(steps, costs, first_misses(touches, tuning), strict=True)
    ]


def _copying(copies: Sequence[Copy]) -> Workload:
    return Workload("copy", (), (), (), copies=tuple(copies))


def _touches(workload: Workload, copies: Sequence[Copy], work: Cost, plan: MemoryPlan, threads: int) -> Iterator[Touch]:
    def touch(kind: Kind, tensor: Tensor, offset: int, nbytes: float) -> Touch:
        place = plan.places[tensor]
        if part := workload.parts.get(tensor):  # as though the parts lay one after another
            offset += part.first * (tensor.info.nbytes // tensor.shape[-1] - tensor.dtype.itemsize)
        return Touch(kind, f"{place.space} {place.index}", place.offset + offset, int(nbytes), work.sweeps(kind))

    for copy in copies:
        yield touch("input", copy.source, copy.source_offset, copy.nbytes)
        yield touch("output", copy.target, copy.target_offset, copy.nbytes)
    if not workload.computes:
        return
    function = str(workload.choices) if workload.choices else workload.source  # a sketch has plans, and no C
    yield Touch("code", function, 0, int(work.first_touch("code")), sweeps=True)
    for kind, tensors in workload.tensors_by_kind.items():
        # Of a table that it only looks into, it touches a part.
        share = min(1, work.first_touch(kind) / max(1, sum(tensor.info.nbytes for tensor in tensors)))
        yield from (touch(kind, tensor, 0, share * tensor.info.nbytes) for tensor in tensors)
    for thread in range(min(threads, workload.rows)):
        yield Touch("scratch", f"scratch {thread}", 0, int(work.first_touch("scratch")), sweeps=True)


def _costlier_branches(workloads: Sequence[Workload], cycles: Sequence[float], plan: MemoryPlan) -> tuple[float, ...]:
    """Only one side of a branch runs, so give the other no cycles."""
    sides: Counter[tuple[Tensor, bool]] = Counter()
    for workload, spent in zip(workloads, cycles, strict=True):
        sides.update(dict.fromkeys(plan.conditions[workload], spent))
    skipped = {(flag, side) for flag, side in sides if (sides[flag, side], side) < (sides[flag, not side], not side)}
    return tuple(spent * skipped.isdisjoint(plan.conditions[w]) for w, spent in zip(workloads, cycles, strict=True))
