"""Decides where each tensor lives, and turns copies into views of the same bytes where that is safe."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from neonsmith.graph import Graph, Tensor
from neonsmith.graph.tensor import with_sizes
from neonsmith.workload import Copy, Workload

Space = Literal["arena", "weights", "unpacked", "state", "input", "output"]


@dataclass(eq=False)
class Buffer:
    """Bytes that a tensor owns, and the offsets of all the tensors that lie in them."""

    owner: Tensor
    space: Space
    index: int = 0  # among the caller's inputs or outputs
    offsets: dict[Tensor, int] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.owner.info.nbytes


class Views:
    """Every byte of a tensor is written once, so a copy and its source can be the same bytes for as long as both live.

    What cannot stay in the caller's buffers or in the state is copied: `before` the workloads, and `after` them.
    """

    def __init__(self, graph: Graph, workloads: Sequence[Workload], inputs_have_slack: bool) -> None:
        self.buffers: dict[Tensor, Buffer] = {}
        self.before: list[Copy] = []
        self.after: list[Copy] = []
        self.overreads: defaultdict[Tensor, int] = defaultdict(int)
        self._extents = {tensor: workload.extent(tensor) for workload in workloads for tensor in workload.parts}
        for workload in workloads:
            for tensor, (whole, first) in workload.parts.items():
                self.buffers[tensor] = self.buffer(whole)
                self.buffers[tensor].offsets[tensor] = first * tensor.dtype.itemsize
            for tensor in workload.inputs:
                self.overreads[tensor] = max(self.overreads[tensor], workload.overread_bytes)
        for state in graph.states:
            self.buffer(state.before).space = "state"
        for index, tensor in enumerate(with_sizes(graph.inputs)):
            self._give_to_caller(tensor, "input", index)

        rewritten = _rewritten(workloads)
        self.copies = {
            workload: [
                copy for copy in workload.copies if copy.nbytes and (copy.target in rewritten or not self._elide(copy))
            ]
            for workload in workloads
        }
        self._update_in_place(graph, workloads)
        if not inputs_have_slack:
            self._protect_inputs(graph)
        self._deliver_outputs(graph)
        self._update_states(graph)

    def buffer(self, tensor: Tensor) -> Buffer:
        if tensor not in self.buffers:
            self.buffers[tensor] = Buffer(tensor, "weights" if tensor.is_constant else "arena", offsets={tensor: 0})
        return self.buffers[tensor]

    def extent(self, tensor: Tensor) -> int:
        return self._extents.get(tensor, tensor.info.nbytes)

    def reach(self, buffer: Buffer) -> int:
        """Return how many bytes from a buffer's start kernels may read."""
        return max(offset + self.extent(tensor) + self.overreads[tensor] for tensor, offset in buffer.offsets.items())

    def _elide(self, copy: Copy) -> bool:
        source, target = self.buffer(copy.source), self.buffer(copy.target)
        start = source.offsets[copy.source] + copy.source_offset
        end = target.offsets[copy.target] + copy.target_offset
        element = copy.source.dtype.itemsize
        if source is target or element != copy.target.dtype.itemsize or (start - end) % element:
            return False
        # One buffer moves into the other, which it can do only if the copy covers all of it.
        for inner, outer, offset in ((target, source, start), (source, target, end)):
            if inner.space == "arena" and inner.nbytes == copy.nbytes:
                self._move(inner, outer, offset)
                return True
        return False

    def _move(self, inner: Buffer, outer: Buffer, offset: int) -> None:
        outer.offsets.update({tensor: offset + within for tensor, within in inner.offsets.items()})
        self.buffers.update(dict.fromkeys(inner.offsets, outer))

    def _update_in_place(self, graph: Graph, workloads: Sequence[Workload]) -> None:
        """A workload takes over the bytes of an input if no other use of them comes later, or is beside it."""
        last_use = {x: index for index, w in enumerate(workloads) for x in (*w.inputs, *w.outputs)}
        last_use |= dict.fromkeys(graph.results, len(workloads))
        for index, workload in enumerate(workloads):
            if not workload.updates:
                continue
            old, new, others = self.buffer(workload.updates), self.buffer(workload.outputs[0]), list(workload.inputs)
            others.remove(workload.updates)
            is_free = all(last_use.get(x, 0) <= index and x not in others for x in old.offsets)
            is_whole = old.nbytes == new.nbytes == workload.updates.info.nbytes == workload.outputs[0].info.nbytes
            if is_free and is_whole and old.space in ("arena", "state") and new.space == "arena":
                self._move(new, old, 0)

    def _give_to_caller(self, tensor: Tensor, space: Space, index: int) -> Tensor:
        buffer = self.buffer(tensor)
        buffer.space, buffer.index = space, index
        return tensor

    def _protect_inputs(self, graph: Graph) -> None:
        for index, tensor in enumerate(graph.inputs):
            buffer = self.buffer(tensor)
            if self.reach(buffer) > buffer.nbytes:
                buffer.space, buffer.index = "arena", 0
                self.before.append(_whole(self._give_to_caller(_twin(tensor), "input", index), tensor))

    def _deliver_outputs(self, graph: Graph) -> None:
        for index, tensor in enumerate(with_sizes(graph.outputs.values())):
            buffer = self.buffer(tensor)
            if buffer.space == "arena" and self.reach(buffer) == tensor.info.nbytes == buffer.nbytes:
                self._give_to_caller(tensor, "output", index)
            else:
                self.after.append(_whole(tensor, self._give_to_caller(_twin(tensor), "output", index)))

    def _update_states(self, graph: Graph) -> None:
        updates = []
        for state in graph.states:
            value = state.after
            if self.buffer(value) is self.buffer(state.before):
                continue
            if self.buffer(value).space == "state":  # another update is about to overwrite it
                value = _twin(value)
                self.after.append(_whole(state.after, value))
            updates.append(_whole(value, state.before))
        self.after += updates


def _rewritten(workloads: Sequence[Workload]) -> set[Tensor]:
    """Return the tensors in which a copied byte might be written again, and so must not be its source's."""
    copied: Counter[Tensor] = Counter()
    for workload in workloads:
        for copy in workload.copies:
            copied[copy.target] += copy.nbytes
    computed = {tensor for workload in workloads if workload.source for tensor in workload.outputs}
    return computed | {tensor for tensor, nbytes in copied.items() if nbytes > tensor.info.nbytes}


def _twin(tensor: Tensor) -> Tensor:
    return Tensor(tensor.name, tensor.info)


def _whole(source: Tensor, target: Tensor) -> Copy:
    return Copy(source, target, source.info.nbytes)
