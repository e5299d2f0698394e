"""Seeded mutations of model files, which must each give a result or a clear error.

    python -m tests.importers.fuzzing COUNT MODEL...

prints every other outcome with its seed, and the most time and memory that were needed.
"""

import resource
import sys
import time
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neonsmith.codegen import generate
from neonsmith.errors import NeonsmithError
from neonsmith.importers import load
from neonsmith.optimizer import optimize
from neonsmith.target import Target

EDGES = (0, 1, 2, 3, 7, 255, 2**15, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1, 0x7F800000, 0x7FC00000)


def structure(path):
    """Return the offsets of a file's bytes, without those of its weights, where a change tests little."""
    content = path.read_bytes()
    kept = np.ones(len(content), bool)
    for x in {x for node in load(path).graph for x in node.inputs if x.is_constant and x.info.nbytes > 64}:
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


def outcomes(path, seeds, then=lambda network: None):
    """Yield each seed, "result", "refusal" or a traceback, and the seconds of processor time that it took."""
    content, offsets = path.read_bytes(), structure(path)
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
        mutant = Path(folder, path.name)
        for seed in seeds:
            mutant.write_bytes(mutated(content, offsets, seed))
            start, outcome = time.process_time(), "result"
            try:
                then(load(mutant))
            except NeonsmithError:
                outcome = "refusal"
            except Exception:
                outcome = traceback.format_exc(-3)
            yield seed, outcome, time.process_time() - start


def main(count, *models):
    target = Target.for_cpu("cortex-a53")
    for path in map(Path, models):
        results = list(outcomes(path, range(int(count)), lambda network: generate(optimize(network, target))))
        for seed, outcome, _ in results:
            if outcome not in ("result", "refusal"):
                print(f"{path.name}, seed {seed}: {outcome}")
        refused, (seed, _, seconds) = sum(r[1] == "refusal" for r in results), max(results, key=lambda r: r[2])
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{path.name}: {refused} of {count} refused; seed {seed} took {seconds:.1f} s; at most {megabytes} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
