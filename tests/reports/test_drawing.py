"""The geometry behind the graph and the roofline."""

import random

from neonsmith.reports.lanes import lay_out
from neonsmith.reports.roofline import roofline
from tests.reports.made_up import run, workload


def test_following_the_lanes_gives_back_the_edges():
    chance = random.Random(0)
    sources = [chance.sample(range(index), min(index, chance.randrange(4))) for index in range(200)]
    workloads = [workload(str(index), 1, after=tuple(map(str, read))) for index, read in enumerate(sources)]
    carried = {}
    for row in lay_out(workloads):
        assert set(row.above) == set(carried) == {*row.reads, *row.passing}
        assert tuple(carried[lane] for lane in row.reads) == row.workload.after
        assert row.lane not in row.passing
        carried = {lane: carried[lane] for lane in row.passing} | ({row.lane: row.workload.name} if row.is_read else {})
    assert not carried


def test_a_chain_stays_in_one_lane():
    assert {row.lane for row in lay_out(run(dict.fromkeys("abcdef", 1)).workloads)} == {0}


def test_the_roofs_are_the_peak_of_the_cores_in_use():
    drawn = roofline(run({"a": 10, "view": 0}, threads=4, cores=(2, 3)))
    assert drawn.points == [(0, 4, 4)]  # 40,000 MACs on 10,000 bytes in 10 us
    assert drawn.gmacs == {"float32 peak": 24}  # 8 MACs a cycle on 2 cores at 1.5 GHz
    assert drawn.gigabytes == 6


def test_emulated_time_is_not_set_against_a_real_cores_peak():
    drawn = roofline(run({"a": 10, "b": 20}, board={"emulated": True}))
    assert (drawn.gmacs, drawn.gigabytes, drawn.mhz) == ({"best reached": 4}, 1, None)
