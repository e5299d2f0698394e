"""How evenly a model's work splits over threads."""

import math
from collections.abc import Sequence

from neonsmith.backends import Workload

_ELEMENT_MACS = 4  # about what it costs to finish and store one element, in multiply-accumulates


def busiest_thread_share(workloads: Sequence[Workload], threads: int) -> float:
    """Return the busiest thread's work as a share of one thread's. It is counted, so no clock can disturb it.

    The pool gives the first thread the largest share of every workload's rows.
    """
    kernels = [workload for workload in workloads if workload.source and workload.rows]
    work = [kernel.macs + _ELEMENT_MACS * sum(tensor.info.size for tensor in kernel.outputs) for kernel in kernels]
    shares = [math.ceil(kernel.rows / threads) / kernel.rows for kernel in kernels]
    busiest = sum(amount * share for amount, share in zip(work, shares, strict=True))
    repeated = sum(kernel.repeated_macs for kernel, share in zip(kernels, shares, strict=True) if share < 1)
    return (busiest + repeated) / sum(work) if any(work) else 1.0
