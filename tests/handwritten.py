"""Small networks for the tests of the runtime, and ways to put C of one's own in the place of their kernels."""

from dataclasses import replace

import numpy as np

from neonsmith import Network, layers


def dense(name="dense", widths=(8, 6, 5), rows=7, seed=0):
    """Fully connected layers named fc0, fc1 and so on, from the input x to the output y."""
    generator, network = np.random.default_rng(seed), Network(name)
    x = network.input("x", (rows, widths[0]))
    for index, width in enumerate(widths[1:]):
        x = network.add(layers.FullyConnected(), x, generator.standard_normal((width, x.shape[-1])), name=f"fc{index}")
    network.output("y", x)
    return network


def running_total():
    """The output y is 10, 20, 30 plus every x so far."""
    network = Network("total")
    total = network.state("total", np.array([10, 20, 30], np.float32))
    updated = network.add(layers.ElementwiseBinary("add"), total, network.input("x", (3,)))
    network.update(total, updated)
    network.output("y", updated)
    return network


def with_body(workload, body, **changes):
    """Give a workload another kernel. Its tensors are the float pointers p0, p1 and so on, and `y` is its output."""
    count = len(workload.inputs) + len(workload.outputs)
    parameters = "".join(f"float *p{index}, " for index in range(count))
    source = f"""static void KERNEL({parameters}void *scratch, size_t begin, size_t end) {{
  volatile float *y = p{count - 1};
  {"".join(f"(void)p{index}, " for index in range(count))}(void)y, (void)scratch, (void)begin, (void)end;
  {body}
}}"""
    return replace(workload, source=source, **{"rows": 1, "overread_bytes": 0, **changes})


def sabotaged(optimized, index, body, **changes):
    """Replace the kernel of one workload of an optimised network."""
    victim = optimized.workloads[index]
    subgraphs = tuple(
        replace(part, workloads=tuple(with_body(w, body, **changes) if w is victim else w for w in part.workloads))
        for part in optimized.subgraphs
    )
    return replace(optimized, subgraphs=subgraphs)
