"""What LLVM's tools say of machine code: its instructions, and their cycles on an out-of-order core."""

import re

from tests.benchmarks.tools import output_of

ANY_AARCH64 = ["-mattr=+all"]
SHORT, LONG = 8, 24  # repeats of a block, whose difference leaves out the filling of the pipeline


def disassemble(codes):
    """Return the instructions of each block of code, which is given in hex."""
    blocks = [re.findall(".{8}", code) for code in codes]
    words = sorted({word for block in blocks for word in block})
    listing = "".join(" ".join(f"0x{byte:02x}" for byte in bytes.fromhex(word)) + "\n" for word in words)
    text = output_of(["llvm-mc-19", "--disassemble", "-triple=aarch64", *ANY_AARCH64], listing)
    lines = [" ".join(line.split("//")[0].split()) for line in text.splitlines() if ".text" not in line]
    meaning = dict(zip(words, filter(None, lines), strict=True))
    return [[meaning[word] for word in block] for block in blocks]


def steady_cycles(blocks, schedule):
    """Return the cycles that each block of instructions takes when it repeats."""
    listing = "".join("# LLVM-MCA-BEGIN\n" + "\n".join(block) + "\n# LLVM-MCA-END\n" for block in blocks)
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={schedule}", *ANY_AARCH64, "-call-latency=1"]
    command += ["-all-views=false", "-summary-view", "-skip-unsupported-instructions=any"]

    def totals(repeats):
        return map(int, re.findall(r"Total Cycles: +(\d+)", output_of([*command, f"-iterations={repeats}"], listing)))

    measured = zip(blocks, totals(SHORT), totals(LONG), strict=True)
    return [max(1, (long - short) / (LONG - SHORT)) for _, short, long in measured]
