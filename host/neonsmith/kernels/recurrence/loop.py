"""Loops, for both backends. A step is lowered and planned as a model is, and its kernels are called in turn.

So a recurrent layer has no C of its own, and runs on the kernels of the layers that its step is written in.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neonsmith.cost import Cost, Traffic, Tuning
from neonsmith.graph import Graph, Node, State, Tensor
from neonsmith.kernels.family import Family, Lowering
from neonsmith.kernels.varying.needs import Need
from neonsmith.kernels.varying.rows import only_needed
from neonsmith.layers.recurrence import Recurrence
from neonsmith.memory import MemoryPlan, plan_memory
from neonsmith.memory.addresses import Addresses
from neonsmith.rendering import render
from neonsmith.rewrites import rewrite
from neonsmith.workload import Workload, renamed


class Step(NamedTuple):
    graph: Graph  # in primitive layers. It gives an iteration's output, and then the next states
    inputs: Sequence[Tensor]  # what stands in it for each of the loop's inputs


def step_of(node: Node) -> Step:
    assert isinstance(node.layer, Recurrence)
    changing = node.layer.sequences + len(node.outputs) - 1
    inputs = [
        x if x.is_constant and index >= changing else Tensor(f"input {index}", x.info)
        for index, x in enumerate(node.layer.step_inputs(node.inputs))
    ]
    whole = Node.create(node.name, node.layer.step, inputs)
    outputs = {str(index): x for index, x in enumerate(whole.outputs)}
    return Step(rewrite(Graph(tuple(x for x in inputs if not x.is_constant), outputs, (whole,))), inputs)


def lower(node: Node, lowering: Lowering) -> Workload:
    assert isinstance(node.layer, Recurrence)
    step, sequences = step_of(node), node.layer.sequences
    body = lowering.lower_body(step.graph)
    outer = {inner: x for inner, x in zip(step.inputs, node.inputs, strict=True) if not inner.is_constant}
    states = step.inputs[sequences : sequences + len(node.outputs) - 1]
    graph = _with_states(body.graph, states)
    plan = plan_memory(graph, body.workloads, inputs_have_slack=True)

    parameters = {inner: f"x{index}" for index, inner in enumerate(outer)}
    for element in step.inputs[:sequences]:
        parameters[element] += f" + time * {element.info.size}"
    output = graph.outputs["output"]
    bases = {"arena": "arena", "state": "state", "weights": "weights"}
    addresses = Addresses(plan, bases, [parameters[x] for x in graph.inputs], [f"y0 + time * {output.info.size}"])
    parts = [part for part in body.workloads if part.computes or plan.copies[part]]
    sources = dict.fromkeys(part.source for part in parts if part.computes)
    functions = {source: f"KERNEL_{index}" for index, source in enumerate(sources)}
    source = render(
        "recurrence/loop.c.j2",
        functions=[renamed(source, name) for source, name in functions.items()],
        inputs=outer.values(),
        outputs=node.outputs,
        reverse=node.layer.reverse,
        states=[(parameters[state], addresses.of(state), state.info.nbytes) for state in states],
        parts=[(part, functions.get(part.source)) for part in parts],
        plan=plan,
        addresses=addresses,
    )
    whole = Workload(
        f"{output.dtype}_{type(node.layer).__name__.lower()}_{'_'.join(body.backends)}",
        (node,),
        (*outer.values(), _weights(plan)),
        node.outputs,
        source,
        headers=tuple(dict.fromkeys(header for part in parts for header in part.headers)),
        rows=1 if states else node.output.shape[0],
        scratch_bytes=plan.scratch_bytes + plan.state_bytes + plan.arena_bytes,
        overread_bytes=max((part.overread_bytes for part in parts), default=0),
        cost=_cost(parts, plan, node.output.shape[0], lowering.target.tuning),
    )
    return only_needed(whole, Need.of(node.output, lowering), [(whole.rows, output.info.size)])


def _cost(parts: Sequence[Workload], plan: MemoryPlan, steps: int, tuning: Tuning) -> Cost:
    """What the parts of a step read and write lies in the scratch, and each finds it as the last few left it."""
    costs = [part.whole_cost(tuning, plan.copies[part]) for part in parts]
    held = plan.scratch_bytes + plan.state_bytes + plan.arena_bytes
    traffic = [
        part if part.kind in ("weights", "code") else part._replace(distance=part.distance or cost.footprint)
        for cost in costs
        for part in cost.traffic
    ]
    return Cost(sum(cost.issue for cost in costs), (Traffic("scratch", held), *traffic)).repeated(steps)


def _with_states(step: Graph, states: Sequence[Tensor]) -> Graph:
    """Return a step as a model that keeps its states from one inference to the next."""
    output, *updates = step.outputs.values()
    zeros = (np.zeros(state.shape, state.dtype) for state in states)  # the kernel copies the true first values in
    return replace(
        step,
        inputs=tuple(x for x in step.inputs if x not in states),
        outputs={"output": output},
        states=tuple(map(State, states, updates, zeros)),
    )


def _weights(plan: MemoryPlan) -> Tensor:
    return Tensor.constant(plan.constants.stored.joined(), name="weights of a step")


LOOP = Family((Recurrence,), lower)
