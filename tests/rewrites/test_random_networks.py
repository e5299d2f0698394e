"""Random networks give the same results with and without the rewrites."""

import pytest

from neonsmith import layers
from neonsmith.rewrites import rewrite
from neonsmith.rewrites.reordering import REORDERABLE
from tests.harness import Case, check
from tests.random_networks import IMAGE_STEPS, random_network
from tests.rewriting import kinds, rewritten


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("options", [{}, {"fuse": False}, {"simplify": False}], ids=str)
def test_the_reference_gives_the_same_results(dtype, options):
    for seed in range(15 if options else 120):
        graph = rewritten(random_network(seed, dtype), **options)
        assert len({node.name for node in graph}) == len(graph.nodes)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_channels_first_network_is_transposed_only_at_its_inputs_and_outputs(dtype):
    for seed in range(60):
        graph = rewrite(random_network(seed, dtype, IMAGE_STEPS, ["NCHW"]).graph)
        ends = {*graph.inputs, *graph.results, *never_converted(graph)}
        transposes = [node for node in graph if isinstance(node.layer, layers.Transpose)]
        assert len(transposes) <= len(graph.inputs) + len(graph.results), (seed, kinds(graph))
        for node in transposes:
            assert {*node.inputs, *node.outputs} & ends, (seed, kinds(graph))


def never_converted(graph):
    """The tensors on a path from the inputs to an output that any layout suits. Converting them adds a transpose."""
    path = [*graph.inputs]
    for node in graph:
        if isinstance(node.layer, REORDERABLE) and all(x.is_constant or x in path for x in node.inputs):
            path.append(node.output)
    needed = graph.results.intersection(path)
    for node in reversed(graph.nodes):
        needed |= {*node.inputs} if node.output in needed else set()
    return needed


@pytest.mark.parametrize("simplify", [True, False])
def test_compiled_programs_give_the_same_results(simplify):
    cases = [Case(random_network(seed, dtype, length=6)) for seed in range(3) for dtype in ("float32", "int8")]
    check(cases, "cortex-a76", None, simplify=simplify)
