"""A workload: one step of a compiled model, with its C."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neonsmith.alignment import LINE_BYTES
from neonsmith.cost import Cost, Traffic, Tuning, issue_cycles
from neonsmith.cost.work import Kind
from neonsmith.graph import Array, Node, Tensor

CALL_INSTRUCTIONS = 60  # to find a step's addresses, call its kernel, and save and restore registers
CODE_BYTES = 512  # of a kernel that does not say


@dataclass(frozen=True)
class Copy:
    """Bytes that pass unchanged. The memory planner makes them the same bytes where it can, and copies otherwise."""

    source: Tensor
    target: Tensor
    nbytes: int
    source_offset: int = 0
    target_offset: int = 0


class Part(NamedTuple):
    """Where a tensor lies that is some of the channels of another: in every pixel of the `whole`, from `first` on."""

    whole: Tensor
    first: int


class Recipe(NamedTuple):
    """A shorter form of a constant. `function(result, stored, argument)`, from weight_unpacking.h, makes the whole."""

    stored: Array
    function: str
    argument: str


class PanelShape(NamedTuple):
    records_bytes: int
    rows: int  # with padding


class PackedMatrix(NamedTuple):
    """Where a matrix of floats lies in `packed`: in panels of some records, and then of a few rows, transposed."""

    matrix: Tensor
    packed: Tensor
    panel_bytes: int
    usual: PanelShape
    last: PanelShape


@dataclass(frozen=True)
class Choice:
    """A problem that had several candidates, and the key of the one that was selected."""

    problem: str
    plan: str


@dataclass(frozen=True, eq=False)
class Workload:
    """Either `copies`, or a `source` that defines

        static void KERNEL(const T *input..., T *output..., void *scratch, size_t begin, size_t end)

    with one pointer for each tensor, to its C type. KERNEL is that very word, which the code generator replaces, and
    any other name that the source defines starts with KERNEL_. Workloads whose sources are equal share one function.

    A call computes the rows from `begin` up to `end`, and threads call it side by side, each with a range that is not
    empty and scratch of its own. Constants and scratch are aligned to 64 bytes, and other tensors to their elements.
    No output overlaps an input, except as `updates` allows. Several workloads may each write a part of one tensor.
    """

    kernel: str  # states the contract: type, operation, tile, instruction set
    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]  # with packed weights and tables, as constants
    outputs: tuple[Tensor, ...]
    source: str = ""
    copies: tuple[Copy, ...] = ()
    headers: tuple[str, ...] = ()  # from kernels_c; math.h, stddef.h, stdint.h and string.h are always included
    rows: int = 1  # the pieces that the work splits into, which need not be rows of an image
    repeated_macs: int = 0  # what each further range computes again, such as the rows above a window
    scratch_bytes: int = 0
    overread_bytes: int = 0  # how far past the end of an input it may read
    files: tuple[Path, ...] = ()  # a plug-in's own C: the source sees each .h file, and each .c file is linked
    private: tuple[Tensor, ...] = ()  # these get whole cache lines of the arena, which no other tensor ever uses
    updates: Tensor | None = None  # an input that its one output may be the very bytes of, if nothing else needs them
    choices: tuple[Choice, ...] = ()  # what was selected for it
    cost: Cost | None = None  # of all its rows; without one, it is estimated from its MACs and its tensors
    parts: Mapping[Tensor, Part] = field(default_factory=dict)  # those of its tensors that lie in wider ones
    recipes: Mapping[Tensor, Callable[[], Recipe | None]] = field(default_factory=dict)  # for some of its constants
    matrix: PackedMatrix | None = None  # its weights, for others to read too

    @property
    def computes(self) -> bool:
        """Tell whether there is a function to call, with any elements to work on."""
        return bool(self.source) and any(tensor.info.size for tensor in self.outputs or self.inputs)

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of the user's layers that it computes."""
        return tuple(dict.fromkeys(source for node in self.nodes for source in node.sources))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the data that it multiplies, or else of its first tensor."""
        multiplied = (node.inputs[0] for node in self.nodes if node.macs)
        return next(chain(multiplied, self.inputs, self.outputs)).dtype

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @property
    def tensors_by_kind(self) -> dict[Kind, list[Tensor]]:
        inputs = list(dict.fromkeys(self.inputs))
        return {
            "input": [tensor for tensor in inputs if not tensor.is_constant],
            "weights": [tensor for tensor in inputs if tensor.is_constant],
            "output": list(self.outputs),
        }

    def extent(self, tensor: Tensor) -> int:
        """Return the bytes from the start of one of its tensors to the end, with any gaps between its pixels."""
        if tensor not in self.parts:
            return tensor.info.nbytes
        whole = self.parts[tensor].whole
        return whole.info.nbytes - (whole.shape[-1] - tensor.shape[-1]) * tensor.dtype.itemsize

    def whole_cost(self, tuning: Tuning, copies: Sequence[Copy] = ()) -> Cost:
        """Return its cost with all that it leaves unsaid. `copies` are those of its own that did not become views."""
        if not self.computes:
            nbytes = sum(copy.nbytes for copy in copies)
            issue = issue_cycles(tuning, loads=nbytes / 16, stores=nbytes / 16, scalar=CALL_INSTRUCTIONS * len(copies))
            return Cost(issue, (Traffic("input", nbytes), Traffic("output", nbytes)))
        stated = self.cost or Cost(self._plain_cycles(tuning))
        sizes = {kind: sum(x.info.nbytes for x in tensors) for kind, tensors in self.tensors_by_kind.items()}
        sizes |= {"scratch": self.scratch_bytes, "code": CODE_BYTES}
        unsaid = tuple(Traffic(kind, nbytes) for kind, nbytes in sizes.items() if not stated.first_touch(kind))
        return stated + Cost(issue_cycles(tuning, scalar=CALL_INSTRUCTIONS), (*unsaid, *self._shared_lines()))

    def _shared_lines(self) -> list[Traffic]:
        """A part comes in whole cache lines, and so with some of its neighbours' bytes."""
        traffic = []
        for tensor, (whole, first) in self.parts.items():
            size = tensor.dtype.itemsize
            pixel, pitch = tensor.shape[-1] * size, whole.shape[-1] * size
            unwanted = min(LINE_BYTES - math.gcd(LINE_BYTES, pixel, pitch, first * size), pitch - pixel)
            kind: Kind = "output" if tensor in self.outputs else "input"
            traffic += [Traffic(kind, unwanted * tensor.info.nbytes / pixel)] if unwanted else []
        return traffic

    def _plain_cycles(self, tuning: Tuning) -> float:
        """Take it for plain C, with a few instructions for each multiply and for each element."""
        elements = sum(tensor.info.size for tensor in (*self.inputs, *self.outputs) if not tensor.is_constant)
        return issue_cycles(tuning, scalar=2 * self.macs + 3 * elements)


def packed_weights(data: Array) -> Tensor:
    """Return the constant for a kernel's own layout. Keep this and not the array, so that it can leave memory."""
    return Tensor.constant(data.ravel(), name="packed weights")


def renamed(source: str, name: str) -> str:
    """Return a workload's source with a name in place of KERNEL."""
    return re.sub(r"\bKERNEL(?![A-Za-z0-9])", name, source).strip()
