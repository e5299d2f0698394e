"""The one way from a graph to workloads: assign, partition, optimise, select and lower."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from neonsmith.backends import Backend, Workload
from neonsmith.backends.families import FamilyBackend
from neonsmith.backends.portable import PortableBackend
from neonsmith.graph import Graph, Tensor
from neonsmith.kernels.family import Body, C, Lowering
from neonsmith.kernels.gemm.tied import tied_look_up
from neonsmith.kernels.varying.needs import Need
from neonsmith.lowering.borders import lower_with_borders
from neonsmith.lowering.partition import Fallback, assign, partition
from neonsmith.lowering.parts import with_parts
from neonsmith.lowering.selector import Selector
from neonsmith.sizes.extents import Extents, find_extents, with_counts_first
from neonsmith.spill import Spill
from neonsmith.target import Target
from neonsmith.workload import Choice


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Connected layers that one backend runs."""

    backend: str
    graph: Graph
    workloads: tuple[Workload, ...]


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: Graph  # after the backends' substitutions
    subgraphs: tuple[Subgraph, ...]  # in running order
    fallbacks: tuple[Fallback, ...]
    extents: Mapping[Tensor, Extents]


class Driver:
    """Lowers a model, and with it the bodies of its loops."""

    def __init__(self, target: Target, selector: Selector, sketch: bool = False) -> None:
        self._target, self._selector = target, selector
        self._sketch, self._spill = sketch, Spill()
        self._choices: list[Choice] = []  # all that have been made, in order

    def lower(self, graph: Graph, backends: Mapping[str, Backend], preference: Sequence[str]) -> Lowered:
        graph = with_counts_first(graph)
        chosen, fallbacks = assign(graph, backends, preference, self._target)
        parts = [(name, backends[name].optimize(part, self._target)) for name, part in partition(graph, chosen)]
        extents = find_extents(replace(graph, nodes=tuple(node for _, part in parts for node in part)))
        subgraphs = tuple(self._subgraph(backends[name], part, extents) for name, part in parts)
        subgraphs = self._with_tied_tables(subgraphs, backends, extents)
        graph = replace(graph, nodes=tuple(node for subgraph in subgraphs for node in subgraph.graph))
        graph.verify()
        return Lowered(graph, subgraphs, tuple(fallbacks), extents)

    def _subgraph(self, backend: Backend, part: Graph, extents: Mapping[Tensor, Extents]) -> Subgraph:
        part, workloads = lower_with_borders(backend, part, partial(self._workloads, backend, extents))
        if backend.files:
            workloads = [replace(workload, files=(*backend.files, *workload.files)) for workload in workloads]
        return Subgraph(backend.name, part, tuple(workloads))

    def _with_tied_tables(
        self, subgraphs: Sequence[Subgraph], backends: Mapping[str, Backend], extents: Mapping[Tensor, Extents]
    ) -> tuple[Subgraph, ...]:
        matrices = [workload.matrix for subgraph in subgraphs for workload in subgraph.workloads if workload.matrix]

        def tied(workload: Workload) -> Workload:
            if len(workload.nodes) != 1:
                return workload
            (node,) = workload.nodes
            need = Need(node.output, extents.get(node.output, {}))
            return tied_look_up(node, need, matrices, self._target.tuning) or workload

        return tuple(
            replace(subgraph, workloads=tuple(map(tied, subgraph.workloads)))
            if matrices and isinstance(backends[subgraph.backend], FamilyBackend)
            else subgraph
            for subgraph in subgraphs
        )

    def _workloads(self, backend: Backend, extents: Mapping[Tensor, Extents], graph: Graph) -> Sequence[Workload]:
        if not isinstance(backend, FamilyBackend):
            return backend.lower(graph, self._target)
        lowering = Lowering(
            graph,
            self._target,
            fuse=backend.fuse,
            fast_math=backend.fast_math,
            select=self._select,
            lower_body=partial(self._body, backend),
            sketch=self._sketch,
            extents=extents,
            spill=self._spill,
        )
        position = {node: index for index, node in enumerate(graph.nodes)}
        placed: dict[int, Sequence[Workload]] = {}
        choices: dict[Workload, tuple[Choice, ...]] = {}
        for node in graph.nodes:
            if node in lowering.taken:
                continue
            earlier = len(self._choices)
            lowered = backend.family_for(node, self._target).lower(node, lowering)
            workloads = [lowered] if isinstance(lowered, Workload) else lowered
            for packed in (x for workload in workloads for x in workload.inputs if not graph.users(x)):
                packed.move_to(self._spill)
            choices |= dict.fromkeys(workloads, tuple(dict.fromkeys(self._choices[earlier:])))
            members = {node, *(member for workload in workloads for member in workload.nodes)}
            lowering.taken.update(members)
            # Fused nodes run where the last of them stood, when all their inputs exist.
            # One that reads only what the first does has nothing to wait for.
            waiting = (member for member in members if not set(member.inputs) <= set(node.inputs))
            placed[max(position[member] for member in (node, *waiting))] = workloads
        ordered = [workload for index in sorted(placed) for workload in placed[index]]
        remade = zip(ordered, with_parts(ordered, lowering), strict=True)
        lowering.strided.clear()  # its functions refer back to it, and would keep spilled weights until a collection
        return [replace(workload, choices=choices[original]) for original, workload in remade]

    def _select(self, problem: str, candidates: Iterable[C]) -> C:
        selected = self._selector.select(problem, candidates)
        self._choices.append(Choice(problem, selected.key))
        return selected

    def _body(self, owner: FamilyBackend, graph: Graph) -> Body:
        """A loop is one workload, in which no plug-in has buffers, and no layer has a result of its own to show."""
        backends = {kind.name: kind(fast_math=owner.fast_math) for kind in (type(owner), PortableBackend)}
        lowered = self.lower(graph, backends, list(backends))
        used = {subgraph.backend for subgraph in lowered.subgraphs}
        workloads = [workload for subgraph in lowered.subgraphs for workload in subgraph.workloads]
        return Body(lowered.graph, workloads, [name for name in backends if name in used])
