"""Seeded mutations of model files, which must each give a result or a clear error.

An even seed changes bytes, and an odd one edits the fields of a TFLite or ONNX model.
Every other outcome is printed with its seed, and so are the most time and memory that a mutation needed.
"""

import argparse
import resource
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neonsmith.codegen import generate
from neonsmith.errors import NeonsmithError
from neonsmith.importers import load
from neonsmith.optimizer import optimize
from neonsmith.target import Target
from tests.importers.edits import edited

EDGES = (0, 1, 2, 3, 7, 255, 2**15, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1, 0x7F800000, 0x7FC00000)
MOST_SECONDS, MOST_MEGABYTES = 10, 2000


def structure(path, shapes):
    """Return the offsets of a file's bytes, without those of its weights, where a change tests little."""
    content = path.read_bytes()
    kept = np.ones(len(content), bool)
    for x in {x for node in load(path, shapes).graph for x in node.inputs if x.is_constant and x.info.nbytes > 64}:
        if (start := content.find(x.value.tobytes())) >= 0:
            kept[start + 8 : start + x.info.nbytes] = False
    return np.flatnonzero(kept)


def mutated(content, offsets, seed):
    rng, changed = np.random.default_rng(seed), bytearray(content)
    for offset in rng.choice(offsets, rng.choice([1, 1, 2, 6])):
        match rng.integers(4):
            case 0:
                changed[offset] = rng.integers(256)
            case 1:
                changed[offset] ^= 1 << rng.integers(8)
            case 2:
                changed[offset & ~3 : (offset & ~3) + 4] = int(rng.choice(EDGES)).to_bytes(4, "little")
            case 3:
                changed[offset & ~3] = (changed[offset & ~3] + int(rng.integers(-4, 5))) % 256
    return changed[: rng.choice(offsets)] if rng.random() < 0.03 else changed


def outcomes(path, seeds, then=lambda network: None, shapes=None):
    """Yield each seed, "result", "refusal" or a traceback, and the seconds of processor time that it took."""
    content, offsets = path.read_bytes(), structure(path, shapes)
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
        mutant = Path(folder, path.name)
        for seed in seeds:
            mutant.write_bytes(edited(content, seed) if seed % 2 else mutated(content, offsets, seed))
            start, outcome = time.process_time(), "result"
            try:
                then(load(mutant, shapes))
            except NeonsmithError:
                outcome = "refusal"
            except Exception:
                outcome = traceback.format_exc(-3)
            yield seed, outcome, time.process_time() - start


def survives(path, seeds, shapes):
    """Take each mutation as far as its C, and return whether all kept to the rule and to the limits."""
    target, results = Target.for_cpu("cortex-a53"), []
    for seed, outcome, seconds in outcomes(path, seeds, lambda network: generate(optimize(network, target)), shapes):
        results.append((seconds, seed, outcome))
        if outcome not in ("result", "refusal"):
            print(f"{path.name}, seed {seed}: {outcome}", flush=True)
    counts, (seconds, slowest, _) = Counter(outcome for _, _, outcome in results), max(results)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"{path.name}: {counts['result']} results and {counts['refusal']} refusals of {len(seeds)}; "
        f"seed {slowest} took {seconds:.1f} s; at most {megabytes} MB",
        flush=True,
    )
    return counts.keys() <= {"result", "refusal"} and seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="mutations of each model")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1x3x48x192")
    asked = parser.parse_args()
    shapes = {name: tuple(map(int, sizes.split("x"))) for name, sizes in (text.rsplit("=", 1) for text in asked.shape)}
    verdicts = [survives(path, range(asked.first, asked.first + asked.count), shapes) for path in asked.models]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
