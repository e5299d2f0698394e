"""Brings what Debug layers print on a board to the host's standard error."""

import queue
import sys
from collections.abc import Sequence
from contextlib import suppress

from neonsmith.backends import Workload
from neonsmith.layers import Debug

# The lines are printed before the outputs are sent, so they are at most a moment behind them.
_PATIENCE_SECONDS = 10.0


class DebugLines:
    def __init__(self, workloads: Sequence[Workload]) -> None:
        self._each_inference = sum(isinstance(node.layer, Debug) for workload in workloads for node in workload.nodes)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unfinished = b""

    def hear(self, chunk: bytes) -> None:
        """Take more of the board's standard error, which holds a login script's chatter too."""
        if self._each_inference:
            *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
            for line in lines:
                _, start, rest = line.partition(b'{"layer": ')
                if start:
                    self._lines.put(start + rest)

    def echo(self, inferences: int) -> None:
        with suppress(queue.Empty):
            for _ in range(inferences * self._each_inference):
                print(self._lines.get(timeout=_PATIENCE_SECONDS).decode(errors="replace"), file=sys.stderr)
