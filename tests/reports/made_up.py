"""Results with times that the tests choose."""

import numpy as np

from neonsmith.measure.results import Peak, Run, Workload
from neonsmith.measure.statistics import summarize

BOARD = {"name": "pi", "architecture": "aarch64", "cpu": "cortex-a76", "emulated": False, "identity": "1"}
HOSTILE = [
    "<script>",
    "</script><script>window.injected = 1</script>",
    "<!--<script>",
    "=cmd()",
    '"><img src=x onerror="window.injected = 1">',
    '<a href="x">y</a><br>&amp;',
    "%{x} {{ 7 * 7 }} $x^2$",
    "a|b `c` *d* _e_ [f](g) ~~h~~ \\",
    "www.example.invalid http://example.invalid",
    "__proto__",
]


def workload(name, time_us, **more):
    usual = {"backend": "neon", "kernel": "f32_gemm", "layers": (name,), "kinds": ("Convolution2d",)}
    usual |= {"macs": 40_000, "bytes_moved": 10_000, "samples_us": (time_us - 1, time_us, time_us + 2)}
    return Workload(name=name, time_us=time_us, **usual | more)


def run(times, *, model="net", board=(), **more):
    """Return a run of a chain of workloads, from their names and times. Its latency is their sum, give or take 1%."""
    names = list(times)
    workloads = tuple(workload(name, times[name], after=tuple(names[i - 1 : i])) for i, name in enumerate(names))
    samples = tuple((sum(times.values()) * np.linspace(0.99, 1.01, 21)).tolist())
    usual = {"threads": 2, "workloads": workloads, "samples_us": samples, "latency_us": summarize(samples)}
    usual["peak"] = Peak(macs_per_cycle={"float32": 8, "int8": 32}, bytes_per_cycle=4, mhz=1500)
    return Run(model=model, board=BOARD | dict(board), **usual | more)


def hostile_run(time_us):
    """Return a run with markup in every text that a model, a board or a plug-in chooses."""
    names = {"backend": HOSTILE[4], "kernel": HOSTILE[1], "kinds": (HOSTILE[4],), "fallbacks": (HOSTILE[4],)}
    return run(
        dict.fromkeys(HOSTILE, time_us),
        model=HOSTILE[1],
        board={"name": HOSTILE[4], "cpu": HOSTILE[4]},
        warnings=(HOSTILE[4],),
        workloads=tuple(workload(name, time_us, **names) for name in HOSTILE),
    )
