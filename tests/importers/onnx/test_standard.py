"""ONNX's own operator cases. Each gives the standard's answer or is refused.

    python -m tests.importers.onnx.test_standard CPU

compiles every case that is not refused, many to a program, and runs them on that emulated core.
"""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from neonsmith.errors import ModelError
from neonsmith.graph import evaluate
from neonsmith.rewrites import rewrite
from tests.harness import Case, check
from tests.importers.onnx.models import imported
from tests.importers.onnx.standard_cases import standard_cases

FEWEST_PASSES = 1100
CASES_IN_A_PROGRAM = 100


def accepted(cases, folder):
    for case in cases:
        try:
            yield case, imported(case.model, folder)
        except ModelError:
            continue


def test_every_case_is_right_or_refused(tmp_path):
    problems = {
        case.name: case.problem(evaluate(rewrite(network.graph), case.inputs).values())
        for case, network in accepted(standard_cases(), tmp_path)
    }
    assert not {name: problem for name, problem in problems.items() if problem}
    assert len(problems) >= FEWEST_PASSES


def test_a_sample_of_them_compiled(tmp_path):
    sample = accepted(random.Random(0).sample(standard_cases(), 40), tmp_path)
    assert check([Case(network, case.inputs) for case, network in sample], "cortex-a53", None)


def main(cpu):
    with TemporaryDirectory() as folder:
        cases = [Case(network, case.inputs) for case, network in accepted(standard_cases(), Path(folder))]
    for start in range(0, len(cases), CASES_IN_A_PROGRAM):
        done = check(cases[start : start + CASES_IN_A_PROGRAM], cpu, None)
        print(f"{start + len(done)} of {len(cases)} match", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
