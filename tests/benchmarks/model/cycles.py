"""The cost of one warm inference: a longer run of a program, less a run of one inference, block by block."""

import re
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.benchmarks.model import a53, llvm
from tests.benchmarks.tools import compiled, output_of

BRANCH = re.compile(r"(b|bl|br|blr|ret|cbn?z|tbn?z|b\.\w+|svc)\b")


@dataclass
class Block:
    """Straight-line code, as one thread ran it. The counts are for one inference."""

    thread: int
    address: int
    symbol: str
    code: list[str]
    runs: float
    miss_cycles: float
    cycles_each: float = 0

    @property
    def cycles(self):
        return self.runs * self.cycles_each + self.miss_cycles


@dataclass(frozen=True)
class Cost:
    blocks: list[Block]
    first_instructions: int  # from the start of the process to the end of a run of one inference

    @property
    def cycles(self):
        return sum(block.cycles for block in self.blocks)

    @property
    def miss_cycles(self):
        return sum(block.miss_cycles for block in self.blocks)

    @property
    def instructions(self):
        return sum(block.runs * len(block.code) for block in self.blocks)

    def cycles_by(self, key):
        """Add up the cycles of the blocks for which `key` gives the same."""
        totals = Counter()
        for block in self.blocks:
            totals[key(block)] += block.cycles
        return totals


def measure(command, core, repeats=1, qemu_flags=()):
    """Model one inference, as the mean of `repeats`. `command` makes a program's arguments from a count of them."""
    plugin = compiled(["cc", "-shared", "-fPIC"], Path(__file__).with_name("trace.c"))
    # The counts have one length, so that both runs have their stacks at the same place in the caches.
    commands = [[*qemu_flags, *command(f"{count:03}")] for count in (1, 1 + repeats)]
    with ThreadPoolExecutor() as pool:
        first, longer = pool.map(lambda words: _trace(words, core, plugin), commands)
    gained = {key: (counts - first.get(key, 0)) / repeats for key, counts in longer.items()}
    keys = [key for key, (runs, _, _) in gained.items() if runs > 0]

    blocks = []
    for key, code in zip(keys, llvm.disassemble([code for *_, code in keys]), strict=True):
        runs, near_misses, far_misses = gained[key].tolist()
        blocks.append(Block(*key[:3], code, runs, near_misses * core.near_miss + far_misses * core.far_miss))
    _rejoin(blocks)
    codes = [block.code for block in blocks]
    prices = llvm.steady_cycles(codes, core.schedule) if core.schedule else map(a53.steady_cycles, codes)
    for block, cycles in zip(blocks, prices, strict=True):
        block.cycles_each = cycles
    return Cost(blocks, sum(int(runs) * len(code) // 8 for (*_, code), (runs, _, _) in first.items()))


def _trace(command, core, plugin):
    """Return {(thread, address, symbol, code in hex): [runs, near misses, far misses]}."""
    totals = defaultdict(int)
    with tempfile.NamedTemporaryFile("r") as report:
        output_of(["qemu-aarch64", "-cpu", core.name, "-plugin", f"{plugin},out={report.name},{core.caches}", *command])
        for thread, address, *counts, code, symbol in map(str.split, report):
            totals[int(thread), int(address), symbol, code] += np.array(counts, np.int64)
    return totals


def _rejoin(blocks):
    """QEMU also ends a block at a page boundary and at 512 instructions. Undo that, so that loops stay whole."""
    by_address = {(block.thread, block.address): block for block in blocks}
    for block in sorted(blocks, key=lambda block: -block.address):
        rest = by_address.get((block.thread, block.address + 4 * len(block.code)))
        if rest and not BRANCH.match(block.code[-1]) and rest.runs >= block.runs > 0:
            block.code = block.code + rest.code
            rest.runs -= block.runs
