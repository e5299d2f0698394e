"""The builder of networks, which importers use too."""

import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neonsmith import layers
from neonsmith.errors import ModelError, UsageError, did_you_mean, require
from neonsmith.files import write_bytes
from neonsmith.graph import Array, BoundedInfo, Graph, Layer, Node, Quantization, State, Tensor, TensorInfo, saving
from neonsmith.graph.attributes import attributes_of
from neonsmith.graph.tensor import DTYPES
from neonsmith.layers.boundary import Constant, Input, Output
from neonsmith.layers.control import Merge, merge_inputs
from neonsmith.metadata import Metadata, TaskSettings


def can_be_saved(kind: type[Layer]) -> bool:
    return kind is getattr(layers, kind.__name__, None) and kind is not layers.PreCompiled


def kinds_in(layer: Layer) -> Iterator[type[Layer]]:
    yield type(layer)
    for step, _ in layer.steps if isinstance(layer, layers.Scan) else ():
        yield from kinds_in(step)


class Network:
    """A network under construction. Each layer is validated as it is added."""

    def __init__(self, name: str = "model") -> None:
        self.name = name
        self.metadata = Metadata()
        self.sha256: str | None = None  # of the file that it was loaded from
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        self._nodes: dict[str, Node] = {}
        self._states: dict[Tensor, State] = {}
        self._tensors: set[Tensor] = set()
        self._name_uses: Counter[str] = Counter()

    @property
    def graph(self) -> Graph:
        """What has been built so far."""
        nodes, states = tuple(self._nodes.values()), tuple(self._states.values())
        return Graph(tuple(self._inputs.values()), dict(self._outputs), nodes, states)

    def input(
        self, name: str, shape: Iterable[int], dtype: DTypeLike = "float32", quantization: Quantization | None = None
    ) -> Tensor:
        return self._add_input(name, TensorInfo(shape, dtype, quantization))

    def bounded_input(self, name: str, info: BoundedInfo) -> Tensor:
        """Add an input whose sizes vary. Only `Length` and `Widen` read it."""
        return self._add_input(name, info)

    def _add_input(self, name: str, info: TensorInfo) -> Tensor:
        require(name not in self._inputs, f"There is already an input named {name!r}.")
        self._inputs[name] = tensor = Tensor(name, info)
        self._tensors.add(tensor)
        return tensor

    def constant(self, data: ArrayLike, quantization: Quantization | None = None, name: str = "constant") -> Tensor:
        """Return a constant. Double-precision values, which numpy makes by default, become float32."""
        array = np.asarray(data)
        return Tensor.constant(array.astype(np.float32) if array.dtype == np.float64 else array, quantization, name)

    def state(self, name: str, initial: ArrayLike, quantization: Quantization | None = None) -> Tensor:
        """Return a tensor that starts at `initial`, and that `update` sets for the next inference."""
        start = self.constant(initial, quantization)
        tensor = Tensor(name, start.info)
        self._states[tensor] = State(tensor, tensor, start.value)
        self._tensors.add(tensor)
        return tensor

    def update(self, state: Tensor, value: Tensor) -> None:
        require(state in self._states, f"{state.name!r} is not a state of this network.")
        require(value.info == state.info, f"The state {state.name!r} is {state.info}, but its update is {value.info}.")
        self._states[state] = State(state, self._own(value), self._states[state].initial)

    def fail_if(self, flag: Tensor, message: str) -> None:
        """Make each inference in which one bool is true fail with a message."""
        require(flag.info == TensorInfo((), bool) and message, "A failure needs one bool and a message.")
        failed = Tensor("failed", flag.info)
        self._states[failed] = State(failed, self._own(flag), np.array(False), message)

    def add(self, layer: Layer, *inputs: Tensor | Array, name: str | None = None, backend: str | None = None) -> Tensor:
        """Add a layer and return its first output. Arrays become constants, and `backend` is tried first for it."""
        return self.add_all(layer, *inputs, name=name, backend=backend)[0]

    def add_all(
        self, layer: Layer, *inputs: Tensor | Array, name: str | None = None, backend: str | None = None
    ) -> tuple[Tensor, ...]:
        """Add a layer and return all its outputs."""
        if not isinstance(layer, Layer):
            raise ModelError(f"{layer!r} is not a layer. Make one by calling its class, as in layers.Softmax().")
        name = name or type(layer).__name__
        try:
            tensors = [self._operand(index, given) for index, given in enumerate(inputs)]
            if isinstance(layer, Merge) and len(tensors) == 2:
                tensors = merge_inputs(self._nodes.values(), *tensors)
        except ModelError as error:
            raise ModelError(f"Layer {name!r} ({type(layer).__name__}): {error}") from None
        node = Node.create(self._unused_name(name), layer, tensors, backend)
        match layer := node.layer:
            case Input():
                return (self.input(name, layer.shape, layer.dtype, layer.quantization),)
            case Output():
                self.output(name, tensors[0])
                return (tensors[0],)
            case Constant():
                return layer.fold(tensors)
        self._nodes[node.name] = node
        self._tensors.update(node.outputs)
        return node.outputs

    def output(self, name: str, tensor: Tensor) -> None:
        require(name not in self._outputs, f"There is already an output named {name!r}.")
        self._outputs[name] = self._own(tensor)

    def select_outputs(self, names: Iterable[str]) -> None:
        """Replace the outputs. A name is an output's, or a layer's: NAME for its first result, NAME:1 for the next."""
        known = {tensor.name: tensor for node in self for tensor in node.outputs} | self._outputs
        try:
            self._outputs = {name: known[name] for name in names}
        except KeyError as error:
            nearest = did_you_mean(error.args[0], known)
            raise UsageError(f"No output or layer is named {error}.{nearest} `neonsmith inspect` lists them.") from None

    def discard_unused(self) -> None:
        """Remove the layers and the states that no output and no failure depends on."""
        graph, updates = self.graph, {state.before: state.after for state in self._states.values()}
        needed: set[Tensor] = set()
        pending = [*self._outputs.values(), *(state.before for state in graph.states if state.failure)]
        while pending:
            if (tensor := pending.pop()) not in needed:
                needed.add(tensor)
                node = graph.producer(tensor)
                pending += node.inputs if node else [updates.get(tensor, tensor)]
        self._nodes = {node.name: node for node in graph if not needed.isdisjoint(node.outputs)}
        self._states = {tensor: state for tensor, state in self._states.items() if tensor in needed}
        self._tensors = {*graph.inputs, *self._states, *(tensor for node in self for tensor in node.outputs)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network to one file, which `neonsmith.load` and every command read."""
        write_bytes(path, saved_bytes(self))

    def __iter__(self) -> Iterator[Node]:
        return iter(self.graph)

    def __eq__(self, other: object) -> bool:
        """Networks are equal if they would be saved alike: the same names, layers, constants and metadata."""
        return isinstance(other, Network) and self._encoded() == other._encoded()

    def _encoded(self) -> bytes:
        metadata = attributes_of(self.metadata)
        if self.metadata.task == TaskSettings():  # so that earlier releases read it
            del metadata["task"]
        for name in ("answers", "widened_bytes"):
            if not metadata[name]:
                del metadata[name]
        return saving.encode(self.name, metadata, self.graph)

    def _operand(self, index: int, given: Tensor | Array) -> Tensor:
        if isinstance(given, Tensor):
            return self._own(given)
        try:
            return self.constant(given)
        except (ModelError, ValueError):
            wanted = f"a tensor, or an array of {', '.join(DTYPES)}"
            raise ModelError(f"input {index} must be {wanted}, not {reprlib.repr(given)}.") from None

    def _own(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise ModelError(f"{reprlib.repr(tensor)} is not one tensor, as `add`, `input` and `constant` return.")
        require(tensor.is_constant or tensor in self._tensors, f"{tensor.name!r} belongs to another network.")
        return tensor

    def _unused_name(self, wanted: str) -> str:
        name = wanted
        while name in self._nodes:
            self._name_uses[wanted] += 1
            name = f"{wanted}_{self._name_uses[wanted]}"
        return name


def saved_bytes(network: Network) -> bytes:
    for node in network:
        problem = f"Layer {node.name!r} cannot be saved: a file holds only built-in layers, and no code."
        require(all(map(can_be_saved, kinds_in(node.layer))), problem)
    return network._encoded()


def snapshot(source: Network | Graph) -> Network:
    """Return a network that later changes to the source do not reach. The two share their constants."""
    graph, network = source.graph if isinstance(source, Network) else source, Network()
    if isinstance(source, Network):
        network.name, network.metadata, network.sha256 = source.name, source.metadata, source.sha256
    network._inputs, network._outputs = {x.name: x for x in graph.inputs}, dict(graph.outputs)
    network._states = {state.before: state for state in graph.states}
    for node in graph:
        network._nodes[network._unused_name(node.name)] = node
    network._tensors = {*graph.inputs, *network._states, *(tensor for node in graph for tensor in node.outputs)}
    return network
