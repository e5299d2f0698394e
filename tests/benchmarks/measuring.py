"""The two ways to compare a model with its peer: by a board's clock, and in modelled cycles."""

import re
from dataclasses import dataclass, field

import numpy as np

from neonsmith.codegen import plan_memory
from neonsmith.codegen.steps import Addresses, make_steps
from neonsmith.errors import BoardError
from tests.benchmarks.model.cores import CORES
from tests.benchmarks.model.cycles import measure
from tests.benchmarks.peers.runtimes import qemu_flags

SHORT_CYCLES, SHORT_REPEATS = 1e6, 20  # A short inference is repeated, to drown what two runs' set-ups differ by.
ROUNDS, ROUND_SECONDS, WARM_UP = 3, 1.0, 2
WAITING = re.compile(r"^pool_|sem_|timedwait|syscall_cp|cancel|errno")


@dataclass(frozen=True)
class Work:
    """Workloads that were measured as one."""

    workloads: list
    cost: float
    cycles: float | None  # none on a board that does not say how fast it runs


@dataclass(frozen=True)
class Comparison:
    ours: float  # in modelled cycles, or in microseconds
    theirs: float
    works: list[Work]
    remarks: dict[str, str] = field(default_factory=dict)  # further columns, by heading

    @property
    def speed(self):
        return self.theirs / self.ours


def by_model(subject, threads=None):
    """Compare modelled cycles. With `threads`, also give the busiest one's work as a share of one thread's."""
    program = subject.program
    core = CORES[program.target.cpu]
    theirs = measure(subject.peer.command(subject.model, subject.inputs), core, 1, qemu_flags(core.name))
    repeats = SHORT_REPEATS if theirs.cycles < SHORT_CYCLES else 1
    ours = measure(subject.command(), core, repeats)

    # Equal workloads share a function, and a function's helpers begin with its name.
    sharing = _workloads_by_function(program)
    owner = re.compile("(" + "|".join(sharing) + r")(?![0-9])|")
    cycles = ours.cycles_by(lambda block: owner.match(block.symbol)[1] or None)
    works = [Work(workloads, cycles[function], cycles[function]) for function, workloads in sharing.items()]

    remarks = {
        "on misses": f"{ours.miss_cycles / ours.cycles:.0%}",
        "start-up instructions": f"{ours.first_instructions - ours.instructions:,.0f}",
    }
    if threads:
        share = _busiest(measure(subject.command(threads), core, repeats)) / _busiest(ours)
        remarks[f"busiest of {threads} threads"] = f"{share:.1%}"
    return Comparison(ours.cycles, theirs.cycles, works, remarks)


def _workloads_by_function(program):
    graph, workloads = program.optimized.graph, program.optimized.workloads
    steps, kernels = make_steps(workloads, Addresses(program.interface.symbol, plan_memory(graph, workloads)))
    runs = {step.function: workload for step, workload in zip(steps, workloads, strict=True)}
    return {kernel.name: [runs[step.function] for step in kernel.steps] for kernel in kernels if kernel.source}


def _busiest(cost):
    """Return the most cycles that any thread spends, leaving out the pool, whose waiting depends on the host."""
    cycles = cost.cycles_by(lambda block: None if WAITING.search(block.symbol) else block.thread)
    return max(spent for thread, spent in cycles.items() if thread is not None)


def by_clock(subject, board):
    """Compare median times on one pinned core. The two take turns, so that heat and load fall on both alike."""
    inputs = dict(zip(subject.program.interface.inputs, subject.inputs.values(), strict=True))
    ours, theirs = [], []
    with board.session(subject.program, threads=1) as session:
        core = session.cores[-1]  # a big one, and not the first, which takes most interrupts
    with board.session(subject.program, cores=[core], threads=1) as session:
        first = session.run(inputs, warmup=1).latency_us.median
        count = int(np.clip(ROUND_SECONDS * 1e6 / max(first, 1), 3, 1000))
        command = subject.peer.command(subject.model, subject.inputs, board.put, core)(WARM_UP + count)
        for _ in range(ROUNDS):
            ours += session.run(inputs, warmup=WARM_UP, iterations=count).latencies_us
            done = board.execute(command, timeout=session.timeout)
            if done.status:
                raise BoardError(f"{subject.peer.name} does not run on {board.name}: {done.errors.strip()}")
            theirs += list(np.frombuffer(done.output[-8 * count :], "<i8") / 1000)
        timed = session.run(inputs, warmup=WARM_UP, iterations=count, profile=True)

    each_us = timed.counters.get("cycles", 0) / timed.latency_us.mean
    works = [
        Work([workload], time.time_us, time.time_us * each_us or None)
        for workload, time in zip(subject.program.optimized.workloads, timed.profile.workloads, strict=True)
    ]
    return Comparison(float(np.median(ours)), float(np.median(theirs)), works)
