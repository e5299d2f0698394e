"""Turns workloads into steps: C functions that call a kernel on the planned addresses."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from neonsmith.codegen import escaping
from neonsmith.graph import Graph
from neonsmith.graph.tensor import with_sizes
from neonsmith.memory.addresses import Addresses
from neonsmith.memory.planner import MemoryPlan
from neonsmith.workload import Workload, renamed

# Files compile side by side, but each pays for parsing arm_neon.h.
_CHARACTERS_PER_FILE = 100_000
_MOST_FILES = 8


@dataclass(frozen=True)
class Step:
    function: str
    comment: str
    rows: int  # none if the workload has nothing left to do
    arguments: Sequence[str]  # of its kernel
    copies: Sequence[str]
    skips: Sequence[str]  # C conditions, any of which means that no branch needs it


@dataclass
class Kernel:
    """A function, and the steps that share it. Steps that only copy have one with no source."""

    name: str
    heading: str
    source: str
    headers: set[str] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)


def model_addresses(symbol: str, graph: Graph, plan: MemoryPlan) -> Addresses:
    """Return the addresses for C that has a `call`."""
    bases = {"arena": "call->arena", "state": "call->state"}
    bases |= {"weights": f"{symbol}_weights", "unpacked": f"{symbol}_unpacked"}
    inputs = [f"call->inputs[{index}]" for index in range(len(with_sizes(graph.inputs)))]
    outputs = [f"call->outputs[{index}]" for index in range(len(with_sizes(graph.outputs.values())))]
    return Addresses(plan, bases, inputs, outputs)


def make_steps(symbol: str, workloads: Sequence[Workload], addresses: Addresses) -> tuple[list[Step], list[Kernel]]:
    """Return a step for each workload, and the kernels that they call."""
    steps: list[Step] = []
    kernels: dict[str, Kernel] = {}
    labels: Counter[str] = Counter()
    for index, workload in enumerate(workloads):
        copies = addresses.copies(addresses.plan.copies[workload])
        step = Step(
            function=f"{symbol}_step_{index}",
            comment=escaping.comment(", ".join(workload.layers) or workload.kernel),
            rows=workload.rows if workload.computes else int(bool(copies)),
            arguments=addresses.arguments(workload),
            copies=copies,
            skips=addresses.skips(workload),
        )
        steps.append(step)
        if not step.rows:
            continue
        if workload.source not in kernels:
            label = escaping.identifier(workload.kernel, "kernel")
            labels[label] += 1
            name = f"{label}_k{labels[label]}"
            kernels[workload.source] = Kernel(name, _heading(workload), _named(workload.source, name))
        kernels[workload.source].headers.update(workload.headers, (f.name for f in workload.files if f.suffix == ".h"))
        kernels[workload.source].steps.append(step)
    return steps, list(kernels.values())


def split_into_files(kernels: Sequence[Kernel]) -> list[list[Kernel]]:
    """Share the kernels, in order, between files of about equal length."""
    total = sum(len(kernel.source) for kernel in kernels) + 1
    count = min(total // _CHARACTERS_PER_FILE + 1, _MOST_FILES)
    files: list[list[Kernel]] = [[] for _ in range(count)]
    written = 0
    for kernel in kernels:
        files[written * count // total].append(kernel)
        written += len(kernel.source)
    return [file for file in files if file]


def _heading(workload: Workload) -> str:
    """Give the shapes of the first workload that uses a kernel, and the plans that were selected for it."""
    read, written = (
        ", ".join(str(tensor.info) for tensor in side if not tensor.is_constant) or "nothing"
        for side in (workload.inputs, workload.outputs)
    )
    shapes = f"{workload.kernel}: {read} to {written}. Threads share {workload.rows} pieces of work."
    lines = [shapes, *(f"{choice.problem}: {choice.plan}" for choice in workload.choices)]
    return "\n".join(f"// {escaping.comment(line)}" for line in lines)


def _named(source: str, name: str) -> str:
    """A kernel stays a function of its own, so that profilers can name it."""
    source = re.sub(r"\bvoid\s+KERNEL\s*\(", "__attribute__((noinline)) void KERNEL(", source)
    return renamed(source, name)
