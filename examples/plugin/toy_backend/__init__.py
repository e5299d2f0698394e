"""A complete plug-in backend. It runs ReLU, and Mish, which neonsmith does not know, through a C library of its own."""

from dataclasses import dataclass
from pathlib import Path

from neonsmith import Graph, Node, Target, layers, substitute
from neonsmith.backends import Backend, Buffers


def library_function(node: Node) -> str | None:
    match node.layer:
        case layers.StandIn("Mish", [result]) if [x.info for x in node.inputs] == [result]:
            return "toy_mish"
        case layers.Activation("relu"):
            return "toy_relu"
    return None


@dataclass(frozen=True)
class ToyBackend(Backend):
    name = "toy"
    files = (Path(__file__).with_name("toy.h"), Path(__file__).with_name("toy.c"))

    zero_copy: bool = False  # an option: backend_options={"toy": {"zero_copy": True}}

    @property
    def buffers(self) -> Buffers:
        return Buffers(imports=self.zero_copy, map="toy_hand_over", unmap="toy_hand_over")

    def supports(self, node: Node, target: Target) -> str | None:
        if not library_function(node):
            return "it runs only Mish and ReLU"
        return None if node.output.dtype == "float32" else "it takes only float32"

    def optimize(self, subgraph: Graph, target: Target) -> Graph:
        """Make one kernel of the whole subgraph, which keeps its inner tensors in scratch memory."""
        pointers = {x: f"input{index}" for index, x in enumerate(subgraph.inputs)}
        parameters = [f"const float *{pointer}" for pointer in pointers.values()]
        for index, y in enumerate(subgraph.outputs.values()):
            pointers[y] = f"output{index}"
            parameters.append(f"float *output{index}")

        calls, scratch_floats = [], 0
        for node in subgraph:
            x, y = node.inputs[0], node.output
            if y not in pointers:
                pointers[y] = f"(float *)scratch + {scratch_floats}"
                scratch_floats += y.info.size
            calls.append(f"  {library_function(node)}({pointers[x]}, {pointers[y]}, {y.info.size});")

        head = f"static void KERNEL({', '.join(parameters)}, void *scratch, size_t begin, size_t end) {{"
        source = "\n".join([head, "  (void)scratch, (void)begin, (void)end;", *calls, "}"])
        layer = layers.PreCompiled(subgraph, source, kernel="toy_chain", scratch_bytes=4 * scratch_floats)
        return substitute(subgraph, subgraph.nodes, layer)
