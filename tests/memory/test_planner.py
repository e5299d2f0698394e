"""Plans are played out on arrays of bytes, and compared with giving every tensor memory of its own."""

import hashlib
import random

import numpy as np
import pytest

import neonsmith as ns
from neonsmith.graph import Graph, State, Tensor, TensorInfo
from neonsmith.memory import plan_memory
from neonsmith.workload import Copy, Workload


def tensor(size, name="t"):
    return Tensor(name, TensorInfo((size,), "uint8"))


def kernel(inputs, output, overread=0):
    return Workload("k", (), tuple(inputs), (output,), "source", overread_bytes=overread)


def copying(*copies):
    sources, targets = (
        tuple(dict.fromkeys(ends)) for ends in zip(*((c.source, c.target) for c in copies), strict=True)
    )
    return Workload("copy", (), sources, targets, copies=copies)


def joining(parts, whole):
    starts = np.cumsum([0, *(part.info.size for part in parts)]).tolist()
    return copying(*(Copy(part, whole, part.info.size, 0, at) for part, at in zip(parts, starts, strict=False)))


def random_model(seed):
    chance = random.Random(seed)

    def size():
        return chance.choice([0, 1, 8, 8, 8, 24, 100, 2000])

    inputs, kept = [tensor(size(), f"x{i}") for i in range(2)], [tensor(8) for _ in range(chance.randrange(3))]
    known = [*inputs, *kept, Tensor.constant(np.frombuffer(chance.randbytes(8), np.uint8))]
    workloads = []
    for _ in range(chance.randrange(14)):
        picked = chance.choices(known[-5:] if chance.random() < 0.7 else known, k=chance.randint(1, 3))
        first, kind = picked[0], chance.choice(["kernel", "kernel", "reshape", "slice", "concat", "overwrite"])
        if kind == "kernel":
            made = tensor(size())
            workloads.append(kernel(picked, made, chance.choice([0, 0, 15])))
        elif kind == "concat":
            made = tensor(sum(part.info.size for part in picked))
            workloads.append(joining(picked, made))
        else:
            start = chance.randint(0, first.info.size) if kind == "slice" else 0
            made = tensor(first.info.size - start)
            workloads.append(copying(Copy(first, made, made.info.size, start)))
            if kind == "overwrite":
                workloads.append(copying(Copy(picked[-1], made, min(made.info.size, picked[-1].info.size))))
        known.append(made)
    updates = [t for t in known if t.info.size == 8]
    states = tuple(State(t, chance.choice(updates), np.full(8, i, np.uint8)) for i, t in enumerate(kept))
    outputs = {f"y{i}": chance.choice(known) for i in range(3)} | {"last": known[-1]}
    return Graph(tuple(inputs), outputs, (), states), workloads


def compute(workload, index, memory):
    """The stand-in for a kernel spoils its output first, so an overlap with an input shows."""
    (output,) = workload.outputs
    memory(output)[:] = 0xEE
    seen = b"".join(memory(t).tobytes() for t in workload.inputs) + bytes([index])
    memory(output)[:] = np.frombuffer(hashlib.shake_128(seen).digest(output.info.size), np.uint8)


def copy_all(copies, memory):
    for c in copies:
        source, target = (
            memory(c.source)[c.source_offset :][: c.nbytes],
            memory(c.target)[c.target_offset :][: c.nbytes],
        )
        assert not np.shares_memory(source, target)
        target[:] = source


def unplanned(graph, workloads, inputs, state):
    values = {t: given.copy() for t, given in zip(graph.inputs, inputs, strict=True)}
    values |= {kept.before: state.get(kept, kept.initial) for kept in graph.states}

    def memory(t):
        return t.value if t.is_constant else values.setdefault(t, np.zeros(t.info.size, np.uint8))

    for index, workload in enumerate(workloads):
        compute(workload, index, memory) if workload.source else copy_all(workload.copies, memory)
    state.update({kept: memory(kept.after) for kept in graph.states})
    return [memory(t).tolist() for t in graph.outputs.values()]


class Player:
    def __init__(self, graph, workloads, folder):
        self.graph, self.workloads, self.plan = graph, workloads, plan_memory(graph, workloads)
        self.plan.constants.stored.write(folder / "weights")
        self.spaces = {
            "weights": [np.frombuffer((folder / "weights").read_bytes(), np.uint8)],
            "state": [np.zeros(self.plan.state_bytes, np.uint8)],
        }
        copy_all(self.plan.reset, self.memory)

    def memory(self, t, beyond=0):
        place = self.plan.places[t]
        found = self.spaces[place.space][place.index if place.space in ("input", "output") else 0][place.offset :]
        assert found.size >= t.info.size + beyond
        return found[: t.info.size]

    def run(self, inputs):
        outputs = [np.zeros(t.info.size, np.uint8) for t in self.graph.outputs.values()]
        self.spaces |= {"input": inputs, "output": outputs, "arena": [np.zeros(self.plan.arena_bytes, np.uint8)]}
        copy_all(self.plan.before, self.memory)
        for index, workload in enumerate(self.workloads):
            for t in workload.inputs:
                self.memory(t, workload.overread_bytes)
            if workload.source:
                compute(workload, index, self.memory)
            copy_all(self.plan.copies[workload], self.memory)
        copy_all(self.plan.after, self.memory)
        return [output.tolist() for output in outputs]


def test_random_plans_compute_what_separate_tensors_would(tmp_path):
    for seed in range(600):
        graph, workloads = random_model(seed)
        player, state, chance = Player(graph, workloads, tmp_path), {}, random.Random(seed)
        for _ in range(3):
            read_only = [np.frombuffer(chance.randbytes(t.info.size), np.uint8) for t in graph.inputs]
            assert player.run(read_only) == unplanned(graph, workloads, read_only, state), f"seed {seed}"


def test_reshapes_slices_and_concats_cost_no_copy_and_no_arena():
    x, half, left, right, joined, y = map(tensor, (64, 32, 32, 32, 64, 64))
    workloads = [
        copying(Copy(x, half, 32, 32)),
        kernel([half], left),
        kernel([x], right),
        joining([left, right], joined),
        copying(Copy(joined, y, 64)),
    ]
    plan = plan_memory(Graph((x,), {"y": y}, ()), workloads)
    assert not any([*plan.copies.values(), plan.before, plan.after, plan.arena_bytes])


def test_a_view_is_not_made_where_it_would_misalign_its_elements():
    x, words = tensor(9), Tensor("words", TensorInfo((2,), "int32"))
    workload = copying(Copy(x, words, 8, 1))
    assert plan_memory(Graph((x,), {"y": words}, ()), [workload]).copies[workload]


def test_constants_are_stored_once_on_cache_lines_in_running_order():
    first, second, again = (Tensor.constant(np.full(70, value, np.uint8)) for value in (1, 2, 1))
    a, b = tensor(4), tensor(4)
    plan = plan_memory(Graph((), {"y": b}, ()), [kernel([first], a), kernel([a, second, again], b, overread=15)])
    assert [plan.places[constant].offset for constant in (first, second, again)] == [0, 128, 0]
    assert plan.constants.stored.nbytes == 128 + 70 + 15


def largest_live_set(graph, workloads):
    first = {t: step for step, w in reversed(list(enumerate(workloads))) for t in w.outputs}
    last = {t: step for step, w in enumerate(workloads) for t in (*w.inputs, *w.outputs) if not t.is_constant}
    kernels = [step for step, workload in enumerate(workloads) if workload.source]
    return max(sum(t.info.nbytes for t in last if first.get(t, 0) <= step <= last[t]) for step in kernels)


def test_the_arena_of_residual_chains_is_near_the_largest_live_set():
    for seed in range(40):
        chance, x = random.Random(seed), tensor(64)
        known, workloads = [x], []
        for _ in range(60):
            skipped = known[-3:-2] if chance.random() < 0.3 else []
            known.append(tensor(chance.choice([1, 2, 3, 6, 12]) * 4096))
            workloads.append(kernel([known[-2], *skipped], known[-1]))
        graph = Graph((x,), {"y": known[-1]}, ())
        assert plan_memory(graph, workloads).arena_bytes <= 1.1 * largest_live_set(graph, workloads), f"seed {seed}"


@pytest.mark.parametrize("name", ["mobilenet_v2_1.0_224_int8", "pretrainedResnet", "vww_96_float"])
def test_the_arena_of_real_models_is_near_the_largest_live_set(shared_models, name):
    optimized = ns.optimize(ns.load(shared_models / f"{name}.tflite"), ns.Target.for_cpu("cortex-a76"))
    graph, workloads = optimized.graph, optimized.workloads
    assert plan_memory(graph, workloads).arena_bytes <= 1.1 * largest_live_set(graph, workloads)
