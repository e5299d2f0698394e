"""Turns a float network into an 8-bit one for a core, within a limit on what that costs in the task's metric."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from neonsmith.boards.emulator import DEFAULT_CPU
from neonsmith.errors import ModelError, UsageError
from neonsmith.estimating import estimate
from neonsmith.graph import Graph, Node
from neonsmith.network import Network, saved_bytes, snapshot
from neonsmith.quantizing.assembly import assemble
from neonsmith.quantizing.calibration import Calibration, Calibrator
from neonsmith.quantizing.floating import float_graph
from neonsmith.quantizing.forms import Choices, Option
from neonsmith.quantizing.judging import Judge, Trial
from neonsmith.quantizing.losses import PAIRED_SAMPLES
from neonsmith.quantizing.regions import Regions
from neonsmith.quantizing.report import Footprint, LayerReport, LossError, Report, percent
from neonsmith.quantizing.running import started
from neonsmith.quantizing.samples import Given, Progress, Samples, no_progress
from neonsmith.quantizing.search import LEAST_GAIN, Plan, climb, forms_of, ladder, worthwhile
from neonsmith.target import Target
from neonsmith.tasks.task import takes_frame

__all__ = ["LossError", "QuantizedNetwork", "quantize"]

USUAL_LOSS = 0.01
_FEWEST = 5  # samples, both to calibrate and to judge
_MOST_JUDGED = 256  # unless the limit needs more


class QuantizedNetwork(Network):
    """An ordinary network, with the report of how it was made. A saved file does not keep that."""

    report: Report


def quantize(
    network: Network,
    samples: Given,
    target: Target | str = DEFAULT_CPU,
    *,
    max_loss: float = USUAL_LOSS,
    hop: int | None = None,
    progress: Progress | None = None,
) -> QuantizedNetwork:
    """Return a network with the same inputs, outputs and task, whose layers have 8 bits wherever `max_loss` allows.

    `samples` is a folder, or a list of files, of arrays, or of arrays by input name. `progress` is told an
    activity, how much of it is done, and its whole. docs/quantizing.md has the rest.
    """
    target = Target.for_cpu(target) if isinstance(target, str) else target
    progress = progress or no_progress
    if not 0 <= max_loss <= 1:
        raise UsageError(f"The limit on the loss is a share from 0 to 1, such as 0.01, and not {max_loss}.")
    if takes_frame(network):
        raise UsageError(f"{network.name} takes a camera's frame. Quantise the model itself, and then give it --frame.")
    saved_bytes(network)  # A layer that cannot be saved is refused before any work.
    graph = float_graph(network.graph)
    calibrator = Calibrator(graph)
    if not calibrator.products:
        raise ModelError(
            f"{network.name} has no float convolution or fully connected layer, so there is nothing to quantise. "
            "If it is quantised already, use it as it is, or start from its float original."
        )
    found = Samples(network, samples, hop, progress)
    calibrating, judging = _split(len(found), max_loss)
    before = _footprint(network, target)

    with started(graph, calibrator.watched) as exact:
        calibration = calibrator.calibrate(exact, found, calibrating)
        choices = dict(_choices(calibration, target, progress))
        judge, numbers = Judge(network, exact, calibration, found, judging, progress), count(1)

        def judged(plan: Plan) -> Trial:
            return judge.trial(forms_of(plan), f"Judging mix {next(numbers)}")

        def whole_cycles(plan: Plan) -> float:
            return estimate(
                assemble(calibration.graph, calibration.ranges, forms_of(plan))[0], target, threads=1
            ).cycles

        gaining = {node: each for node, each in choices.items() if each.gains} or choices
        plan: Plan = {node: each.fastest if node in gaining else each.exact for node, each in choices.items()}
        trial, harms = judged(plan), {}
        if not trial.loss <= max_loss:
            harms = judge.harms({node: each.plain.form for node, each in gaining.items()}, calibrating, trial)
            plans = ladder(plan, {node: each.all() for node, each in gaining.items()}, harms)
            plan, trial = climb(worthwhile(plans, whole_cycles, before.cycles), harms, trial, max_loss, judged)

    result = _network_of(trial.graph, network)
    result.report = report = Report(
        model=network.name,
        cpu=target.cpu,
        max_loss=max_loss,
        calibrated=len(calibrating),
        judged=len(judging),
        notes=found.notes,
        before=before,
        after=_footprint(result, target),
        scores=trial.scores,
        layers=tuple(_layer_report(node, option, choices[node], trial, harms) for node, option in plan.items()),
    )
    if not report.is_met:
        worst = max(report.scores, key=lambda score: score.loss)
        raise LossError(
            f"The limit of {percent(max_loss)} cannot be met. Of the mixes that keep {percent(LEAST_GAIN)} of what 8 "
            f"bits save, the best loses {percent(worst.loss)} of the {worst.metric} of {worst.output!r}. Raise "
            "--max-loss, give samples that are more like the real inputs, or compile the float model with --fp16.",
            report,
        )
    return result


def _split(samples: int, max_loss: float) -> tuple[range, range]:
    """Return the samples that calibrate, and those that judge: enough for one wrong pairing to be within the limit."""
    if max_loss < 1e-9:
        raise LossError("No number of samples can show that nothing is lost. Give --max-loss above 0, such as 0.1%.")
    pairings = round(1 / max_loss, 6)
    needed = max(_FEWEST, math.ceil(math.sqrt(pairings)), math.ceil(pairings / PAIRED_SAMPLES))
    if samples < needed + _FEWEST:
        raise LossError(
            f"There are too few samples to tell a loss of {percent(max_loss)}: it takes at least {needed + _FEWEST:,} "
            f"different ones, and there {'is' if samples == 1 else 'are'} {samples:,}. Give more, or raise --max-loss."
        )
    judged = max(needed, min(samples // 3, _MOST_JUDGED))
    return range(judged, samples), range(judged)


def _choices(calibration: Calibration, target: Target, progress: Progress) -> Iterator[tuple[Node, Choices]]:
    products = list(calibration.moments)
    regions = Regions.around(calibration.graph, set(products))
    for done, node in enumerate(products):
        progress("Rounding the weights", done, len(products))
        yield node, Choices(node, calibration.moments.pop(node), calibration.ranges, regions, target)
    progress("Rounding the weights", len(products), len(products))


def _network_of(graph: Graph, original: Network) -> QuantizedNetwork:
    network = QuantizedNetwork()
    vars(network).update(vars(snapshot(graph)))
    network.name, network.metadata = original.name, replace(original.metadata, widened_bytes=0)
    return network


def _footprint(network: Network, target: Target) -> Footprint:
    found = estimate(network, target, threads=1)
    return Footprint(len(saved_bytes(network)), found.memory_bytes, found.cycles, found.latency_us)


def _layer_report(
    node: Node, option: Option, choices: Choices, trial: Trial, harms: Mapping[Node, float]
) -> LayerReport:
    form, harm = option.form, harms.get(node)
    if form.numbers == "int8":
        reason = f"small weights, for chains of {form.chain} products" if form.chain else ""
    elif harm is None:
        reason = "8 bits would be no faster"
    else:
        saved = option.cycles - choices.fastest.cycles
        reason = f"8 bits would cause {percent(harm)} of the loss, to save {saved:,.0f} cycles"
    kind = type(node.layer).__name__
    return LayerReport(
        node.name, kind, form.numbers, reason, trial.errors[node], harm, choices.exact.cycles, option.cycles
    )
