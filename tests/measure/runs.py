"""Runs with made-up times."""

from neonsmith.measure.results import Run, Workload
from neonsmith.measure.statistics import summarize

PI = {"name": "pi", "architecture": "aarch64", "cpu": "cortex-a76", "identity": "0123", "emulated": False}


def run_of(samples, layers=None, **fields):
    """`layers` has a time for each workload, named by its layers with `+` between them."""
    workloads = tuple(
        Workload(name=name.split("+")[0], backend="neon", kernel="k", layers=tuple(name.split("+")), time_us=time)
        for name, time in (layers or {}).items()
    )
    samples = tuple(map(float, samples))
    fields = {"model": "m", "board": PI, "threads": 1, **fields}
    return Run(samples_us=samples, latency_us=summarize(samples), workloads=workloads, **fields)
