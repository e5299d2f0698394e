"""The case that holds a model's outputs to its goldens, to the reference, or to another model's."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from neonsmith.checking import first_divergence
from neonsmith.checking.differences import Difference
from neonsmith.checking.inputs import FIRST, NAMES, default_input, default_inputs, is_guess
from neonsmith.checking.tolerances import FLOAT_TOLERANCE, FUNCTION_ERROR, sizes
from neonsmith.errors import UsageError
from neonsmith.files import cache_root
from neonsmith.graph import Array, Tensor
from neonsmith.regression.boxes import as_goldens
from neonsmith.regression.comparison import Comparison, is_alike
from neonsmith.regression.gallery import Gallery
from neonsmith.regression.goldens import Goldens, digest, write_goldens, write_stream_goldens
from neonsmith.regression.original import check_against_original
from neonsmith.regression.recorded import task_changes, task_with_goldens
from neonsmith.regression.streams import all_steps, check_streams
from neonsmith.regression.subject import Arrays, Finding, Trial
from neonsmith.tasks.agreement import Agreement, Answer
from neonsmith.tasks.inputs import Input, first_picture
from neonsmith.tasks.values import to_real

_MOST_SHOWN = 5  # wrong inputs

Inference = tuple[str, Arrays, Arrays]  # the input's name, its arrays, and the outputs as real values


def check_outputs(trial: Trial) -> Finding:
    if trial.model.has_original:
        return check_against_original(trial, _inputs(trial))
    compare = check_streams if trial.model.stream else _compare
    if trial.model.expected == "reference":
        return compare(trial, None)
    with closing(Goldens(trial.subject.goldens_path)) as goldens:
        return compare(trial, goldens)


def update_outputs(trial: Trial, stamp: object) -> Finding:
    """Record the goldens, unless another board has done so since they had this stamp. Then it must agree with them."""
    if trial.model.expected == "goldens":
        path = trial.subject.goldens_path
        with FileLock(cache_root() / "locks" / hashlib.sha256(bytes(path.resolve())).hexdigest()):
            trial.task = task_with_goldens(trial.network, trial.model, path, recording=True)
            if stamp_of(path) == stamp and trial.model.stream:
                with closing(all_steps(trial)) as steps:
                    count = write_stream_goldens(path, as_goldens(trial, _varied(steps)), trial.task.to_json())
                return Finding(f"Recorded the goldens of {_counted(count)}, at every step.")
            if stamp_of(path) == stamp:
                with closing(trial.stream(_inputs(trial), carry=trial.takes_defaults, thorough=True)) as stream:
                    inferences = _varied((name, x, _real(trial, y)) for name, x, y in stream)
                    count = write_goldens(path, as_goldens(trial, inferences), trial.task.to_json())
                return Finding(f"Recorded the goldens of {_counted(count)}.")
    return check_outputs(trial)


def stamp_of(path: Path) -> object:
    """Return a value that changes whenever the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _inputs(trial: Trial, goldens: Goldens | None = None) -> Iterator[tuple[str, Arrays]]:
    """Return the suite's inputs, or else the default ones, of which goldens may have only some."""
    if not trial.takes_defaults:
        return trial.inputs()
    if not goldens:
        return default_inputs(trial.network, trial.program.optimized)
    graph = trial.network.graph
    names = NAMES if goldens.version > 1 and graph.inputs else [FIRST]
    return ((name, default_input(graph, name)) for name in names if name in goldens.names or not is_guess(graph, name))


def _varied(inferences: Iterable[Inference]) -> Iterator[Inference]:
    """Pass them on, and fail at their end if inputs that differ all gave the same outputs."""
    first: Arrays = {}
    distinct_inputs, varies = set(), False
    for name, inputs, outputs in inferences:
        if not varies:
            first = first or outputs
            distinct_inputs.add(digest(inputs))
            varies = any(_differ(outputs[output], values) for output, values in first.items())
        yield name, inputs, outputs
    if not varies and len(distinct_inputs) > 1:
        raise UsageError(
            f"All {_counted(len(distinct_inputs))} gave the same outputs, so goldens of them would not show damage. "
            "Check the model, or give `inputs` that it tells apart."
        )


def _differ(one: Array, other: Array) -> bool:
    if one.shape != other.shape:
        return True
    size = sizes(other) * (other.dtype.kind == "f")
    rounding = FLOAT_TOLERANCE * size + FUNCTION_ERROR * min(float(size.max(initial=0)), 1)
    return bool(Difference.between(one, other, rounding, allow_nan=True).wrong)


def _compare(trial: Trial, goldens: Goldens | None) -> Finding:
    found = set[str]()
    state: dict[Tensor, Array] | None = {} if trial.takes_defaults and not goldens else None
    total, wrong, lines, first_wrong, gallery = 0, 0, [], None, Gallery()
    with closing(trial.stream(_inputs(trial, goldens), carry=trial.takes_defaults, thorough=not goldens)) as stream:
        for name, inputs, outputs in stream:
            found.add(name)
            comparison = Comparison.of(trial, inputs, state)
            expected = goldens.outputs(name) if goldens else comparison.reference_outputs()
            actual = _real(trial, outputs)
            problems = list(comparison.problems(actual, expected))
            if problems and name in trial.files and (picture := first_picture(trial.given(trial.files[name]))):
                _show(gallery, trial, name, picture, actual, expected)
                if trial.task.detector:  # Now that it matters, they are spelt in the picture's pixels.
                    problems = list(comparison.problems(actual, expected, picture.placement))
            total, wrong = total + 1, wrong + bool(problems)
            if problems and wrong <= _MOST_SHOWN:
                lines += [f"For {name!r}, {problem}." for problem in problems]
                first_wrong = first_wrong or inputs
                if goldens and not goldens.recorded_from(name, [inputs]):
                    lines.append(f"The input {name!r} has itself changed since they were recorded.")
    source = "the goldens" if goldens else "the reference"
    if first_wrong is not None:
        if not goldens:
            divergence = first_divergence(trial.board, trial.program, first_wrong, threads=trial.subject.threads)
            lines += [str(divergence)] if divergence else []
        else:
            lines += task_changes(trial.task, goldens)
        summary = f"Wrong answer: {wrong:,} of {_counted(total)} left {source}. {lines[0]}"
        return Finding("\n".join([summary, *lines[1:]]), "wrong-answer", pictures=gallery.pictures())
    if goldens:
        goldens.require_only(found)
    return Finding(f"As {source} say{'' if goldens else 's'}, for {_counted(total)}.")


def _show(gallery: Gallery, trial: Trial, name: str, picture: Input, actual: Arrays, expected: Arrays) -> None:
    task = trial.task
    if is_alike(actual, expected) and not (task.detector and any(map(task.detector.misfit, (actual, expected)))):
        found, recorded = (Answer.of(task, outputs, picture.placement) for outputs in (actual, expected))
        gallery.add_answers(name, picture, Agreement(task).add(found, recorded), task, found, recorded)


def _real(trial: Trial, outputs: Arrays) -> Arrays:
    return {name: to_real(outputs[name], info) for name, info in trial.outputs.items()}


def _counted(count: int) -> str:
    return f"{count:,} input{'s' * (count != 1)}"
