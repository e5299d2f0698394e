"""Lays out the partitioned graph as `git log --graph` does: a row for each workload, and a lane for each result.

A row is drawn without regard to its neighbours, so the page may wrap a long graph into columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, groupby

from neonsmith.measure.results import Workload


@dataclass(frozen=True)
class Row:
    workload: Workload
    lane: int
    above: tuple[int, ...]  # the lanes that come into the row
    reads: tuple[int, ...]  # those of them that lead to its workload
    passing: tuple[int, ...]  # those of them that go on
    is_read: bool  # whether its own lane goes on


def partitions(workloads: Sequence[Workload]) -> list[list[Row]]:
    """Return the rows, split wherever the backend changes."""
    return [list(part) for _, part in groupby(lay_out(workloads), key=lambda row: row.workload.backend)]


def lay_out(workloads: Sequence[Workload]) -> list[Row]:
    last_reader = {name: index for index, workload in enumerate(workloads) for name in workload.after}
    lanes: dict[str, int] = {}
    rows = []
    for index, workload in enumerate(workloads):
        above, reads = tuple(lanes.values()), tuple(lanes[name] for name in workload.after if name in lanes)
        lanes = {name: lane for name, lane in lanes.items() if last_reader[name] > index}
        passing = tuple(lanes.values())
        lane = next(lane for lane in count() if lane not in passing)
        is_read = last_reader.get(workload.name, index) > index
        if is_read:
            lanes[workload.name] = lane
        rows.append(Row(workload, lane, above, reads, passing, is_read))
    return rows
