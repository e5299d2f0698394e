"""The yardstick itself: programs whose cost is known by construction, and one whole comparison."""

import platform
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from neonsmith import connect
from tests.benchmarks.__main__ import app
from tests.benchmarks.measuring import by_clock
from tests.benchmarks.model import a53
from tests.benchmarks.model.cores import CORES
from tests.benchmarks.model.cycles import measure
from tests.benchmarks.peers.runtimes import qemu_flags
from tests.benchmarks.subject import Subject
from tests.benchmarks.tools import output_of

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.tflite"
NEEDED = ("cc", "qemu-aarch64", "llvm-mca-19", "aarch64-linux-gnu-gcc")
needs_tools = pytest.mark.skipif(not all(map(shutil.which, NEEDED)), reason=f"The cycle model needs {NEEDED}.")

MULTIPLY_ADDS = [f"fmla v{register}.4s, v30.4s, v31.4s" for register in range(16)]
KNOWN_COST = r"""
#include <stdlib.h>
static volatile char lines[4 << 20];
__attribute__((noinline)) void multiply(void) { __asm__ volatile("mov x9, 1000; 1: LOOP; subs x9, x9, 1; b.ne 1b"); }
__attribute__((noinline)) void stream(void) { for (size_t at = 0; at < sizeof lines; at += 64) lines[at] = 1; }
int main(int count, char **words) { for (int left = atoi(words[1]); left; left--) multiply(), stream(); }
""".replace("LOOP", "; ".join(MULTIPLY_ADDS))


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        (MULTIPLY_ADDS, 16),  # A 128-bit operation takes both halves of the vector side.
        ([line.replace("4s", "2s") for line in MULTIPLY_ADDS], 8),
        (["add x0, x0, #1", "add x1, x1, #1"] * 4, 4),
        (["add x0, x0, #1"] * 8, 8),
        (["ldr q0, [x0]", "ldr q1, [x1]"], 4),  # Loads move 8 bytes a cycle.
    ],
)
def test_the_a53s_issue_rules(code, cycles):
    assert a53.steady_cycles(code) == cycles


@needs_tools
@pytest.mark.parametrize(("cpu", "each_cycle"), [("cortex-a53", 1), ("cortex-a76", 2)])
def test_a_program_of_known_cost(cpu, each_cycle, tmp_path):
    output_of(["aarch64-linux-gnu-gcc", "-O2", "-static", "-xc", "-", "-o", tmp_path / "known"], KNOWN_COST)
    core = CORES[cpu]
    cost = measure(lambda count: [tmp_path / "known", count], core, repeats=2)
    assert cost.cycles_by(lambda block: block.symbol)["multiply"] == pytest.approx(16000 / each_cycle, rel=0.07)
    assert cost.miss_cycles == pytest.approx((4 << 20) / 64 * (core.near_miss + core.far_miss), rel=0.01)


@needs_tools
def test_a_modelled_comparison_accounts_for_the_work():
    done = CliRunner().invoke(app, [str(DIGITS), "--cpu", "cortex-a53", "--workloads", "--threads", "2"])
    assert done.exit_code == 0, done.output
    rows = {row[0]: row[1:] for line in done.stdout.splitlines() if (row := line.strip("| ").split(" | "))}

    def number(text):
        return float(text.replace(",", "").rstrip("%"))

    ours, theirs, speed, *_, busiest = map(number, rows["digits.tflite"])
    macs = 36 * 16 * 9 + 16 * 24 * 144 + 3840
    assert min(ours, theirs) > macs / 4 / 2.25  # the core's peak, and Winograd's saving
    assert speed == pytest.approx(theirs / ours, abs=0.01)
    assert 50 <= busiest < 100
    shares = [
        number(row[2]) for name, row in rows.items() if name.startswith(("conv", "dense", "digit")) and "_" in row[0]
    ]
    assert 90 < sum(shares) <= 100.2


@needs_tools
def test_both_runtimes_report_to_the_clock(tmp_path, monkeypatch):
    """The emulator stands in for a board, so this shows only that times arrive."""
    monkeypatch.setenv("QEMU_LD_PREFIX", str(qemu_flags("cortex-a53")[1]))
    with connect("local" if platform.machine() == "aarch64" else "emulator:cortex-a53") as board:
        found = by_clock(Subject.prepare(DIGITS, {}, board, tmp_path), board)
    assert min(found.ours, found.theirs) > 0
    assert {layer for work in found.works for layer in work.workloads[0].layers} >= {"conv1", "conv2", "dense", "digit"}
