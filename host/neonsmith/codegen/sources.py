"""Renders the C of a whole model."""

import json
import keyword
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files

from neonsmith.backends import Workload
from neonsmith.codegen import escaping
from neonsmith.codegen.barriers import independent_runs
from neonsmith.codegen.bounds import refusals
from neonsmith.codegen.interface import Interface, describe_workloads
from neonsmith.codegen.steps import make_steps, model_addresses, split_into_files
from neonsmith.errors import require
from neonsmith.features import checked_features
from neonsmith.graph import Tensor
from neonsmith.memory.planner import plan_memory
from neonsmith.memory.weights import Weights
from neonsmith.network import Network
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.profile import FORMAT, VERSION
from neonsmith.rendering import render
from neonsmith.sizes.extents import cache_lengths
from neonsmith.tasks.task import Task, takes_frame, task_of

_TAKEN_NAMES = {"neonsmith", "numpy", "cffi", "description", "all", "clean", "help", "install", "test", "c", "m"}
_TAKEN_NAMES |= {"alloca", "endian", "features", "float", "limits", "memory", "pthread", "semaphore", "strings"}
_TAKEN_NAMES |= {"stdbool", "stddef", "stdint", "stdio", "stdlib", "unistd", "stdarg", "stdatomic", "inttypes"}
_TAKEN_NAMES |= {"neonsmith_features"}
_TAKEN_NAMES |= {"arm_neon", "complex", "ctype", "dirent", "dlfcn", "elf", "fenv", "link", "malloc", "poll", "dl", "rt"}


@dataclass(frozen=True)
class Sources:
    interface: Interface
    library: Mapping[str, str]  # the model's C files and headers, by name
    description: str  # the C that tells the runner about the model
    declarations: str  # the part of the header that cffi reads
    weights: Weights

    @property
    def weights_name(self) -> str:
        """The file that the frame embeds."""
        return f"{self.interface.symbol}.weights"


def generate(optimized: OptimizedNetwork) -> Sources:
    graph, workloads = optimized.graph, optimized.workloads
    plan = plan_memory(graph, workloads, model_bytes=_weight_bytes(optimized.network))
    constants = plan.constants
    symbol, task = _symbol(optimized.name), task_of(optimized.network) if takes_frame(optimized.network) else Task()
    interface = Interface(
        symbol=symbol,
        inputs={tensor.name: tensor.info for tensor in graph.inputs},
        outputs={name: tensor.info for name, tensor in graph.outputs.items()},
        workloads=describe_workloads(optimized),
        arena_bytes=plan.arena_bytes,
        state_bytes=plan.state_bytes,
        scratch_bytes=plan.scratch_bytes,
        weight_bytes=constants.nbytes,
        labels=tuple(task.answer_labels),
    )
    addresses = model_addresses(symbol, graph, plan)
    steps, kernels = make_steps(symbol, workloads, addresses)

    def part(template: str, **description: object) -> str:
        shared = {"model": interface, "symbol": symbol, "target": optimized.target, "task": task, "escaping": escaping}
        return render(f"model/{template}.j2", **shared, **description)

    declarations = part("declarations.h")
    context = "\n".join(map(device_file, ["context.h", *["bounds.h"] * interface.is_bounded]))
    library = {
        f"{symbol}.h": part("model.h", context=context, declarations=declarations),
        f"{symbol}_steps.h": part("steps.h", steps=steps, constants=constants),
        f"{symbol}.c": part(
            "model.c",
            steps=steps,
            runs=independent_runs(workloads, plan),
            digest=constants.stored.digest,
            before=addresses.copies(plan.before),
            after=addresses.copies(plan.after),
            reset=addresses.copies(plan.reset),
            failures=[(addresses.of(s.before), escaping.string(s.failure)) for s in graph.states if s.failure],
            refusals=list(refusals(interface.inputs)),
        ),
        f"{symbol}_threads.c": part("threads.c"),
        **{name: device_file(name) for name in ("context.h", "cores.h", "pool.h")},
        "neonsmith_features.h": part("features.h", features=checked_features(optimized.target.architecture)),
    }
    for index, group in enumerate(split_into_files(kernels)):
        headers = sorted({header for kernel in group for header in kernel.headers})
        library[f"{symbol}_kernels_{index}.c"] = part("kernels.c", kernels=group, headers=headers)
    library |= _kernel_headers(header for workload in workloads for header in workload.headers)
    if constants.unpackings:
        library[f"{symbol}_unpacking.c"] = part("unpacking.c", constants=constants)
        library |= _kernel_headers(["weight_unpacking.h"])
    for file in dict.fromkeys(file for workload in workloads for file in workload.files):
        require(file.name not in library, f"A backend's file {file} needs a name that the program's others lack.")
        library[file.name] = file.read_text(encoding="utf-8")

    head = {"format": FORMAT, "version": VERSION, "model": optimized.name}
    description = render(
        "model/description.c.j2",
        model=interface,
        symbol=symbol,
        head=_members(head),
        lengths=[plan.places[length].offset for length in cache_lengths(graph)],
        target=_members(optimized.target.description),
        workloads=[_members(asdict(info)) for info in interface.workloads],
        results=[
            [(addresses.of(tensor), workload.extent(tensor)) for tensor in tensors]
            for workload, tensors in zip(workloads, completed_tensors(workloads), strict=True)
        ],
    )
    return Sources(interface, library, description, re.sub(r"(?m)^#.*", "", context) + declarations, constants.stored)


def _weight_bytes(network: Network) -> int:
    """As the model's file has them. A saved network must give the same, so that its build can be repeated."""
    return network.graph.constant_bytes - network.metadata.widened_bytes


def completed_tensors(workloads: Sequence[Workload]) -> list[list[Tensor]]:
    """Return for each workload the tensors of which it writes the last part."""
    last_writer = {tensor: workload for workload in workloads for tensor in workload.outputs}
    return [[tensor for tensor in workload.outputs if last_writer[tensor] is workload] for workload in workloads]


def device_file(name: str) -> str:
    return files("neonsmith.device").joinpath(name).read_text(encoding="utf-8")


def _symbol(name: str) -> str:
    """The header, the libraries and the Python module are named after the model, and must not hide others."""
    symbol = escaping.identifier(name, "model")
    lower = symbol.lower()
    taken = keyword.iskeyword(symbol) or lower in sys.stdlib_module_names or lower in _TAKEN_NAMES
    ours = any(files(f"neonsmith.{folder}").joinpath(f"{lower}.h").is_file() for folder in ("kernels_c", "device"))
    return f"{symbol}_model" if taken or ours else symbol


def _kernel_headers(names: Iterable[str]) -> dict[str, str]:
    """Return headers from kernels_c, with those that they include."""
    found: dict[str, str] = {}
    pending = list(names)
    for name in pending:
        if name not in found:
            found[name] = files("neonsmith.kernels_c").joinpath(name).read_text(encoding="utf-8")
            pending += re.findall(r'(?m)^#include "(.+)"', found[name])
    return found


def _members(values: Mapping[str, object]) -> str:
    """Return a C literal of a JSON object without its braces, so that the runner can add to it."""
    return escaping.string(json.dumps(values)[1:-1])
