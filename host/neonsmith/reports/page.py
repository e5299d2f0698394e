"""A report as one HTML file that needs no network. Tables and the graph are HTML, and plotly.js draws the rest."""

from dataclasses import asdict
from importlib.resources import files
from itertools import cycle
from typing import Any

import jinja2

from neonsmith.measure.statistics import thinned
from neonsmith.reports import tables, terminal, units
from neonsmith.reports.contents import Entry, Report
from neonsmith.reports.lanes import partitions
from neonsmith.reports.roofline import roofline

_BUILT_IN_COLOURS = {"neon": "#12937f", "portable": "#e8912d"}
_OTHER_COLOURS = ("#7c6bd6", "#3d8bd9", "#c95fa4", "#8a9a2b")
_MOST_SAMPLES = 5000  # in a chart
_MOST_CHANGES = 12


def page(report: Report) -> str:
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("neonsmith.templates") / "report")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": units.duration, "size": units.size}
    return environment.get_template("page.html.j2").render(
        report=report,
        shelf=_shelf(report),
        first=max(report.entries, key=_urgency, default=None),
        colours=_colours(report),
        plotly=get_plotlyjs(),
        tables=tables,
        terminal=terminal,
        charts=_charts,
        partitions=partitions,
    )


def _shelf(report: Report) -> dict[str, dict[str, list[Entry]]]:
    """Return the latest run of each variant, by model and then by board."""
    latest = {(entry.run.model, entry.run.board_name, entry.run.variant): entry for entry in report.entries}
    shelf: dict[str, dict[str, list[Entry]]] = {model: {board: [] for _, board, _ in latest} for model, _, _ in latest}
    for (model, board, _), entry in latest.items():
        shelf[model][board].append(entry)
    return shelf


def _urgency(entry: Entry) -> tuple[float, bool]:
    """The page opens at the worst slowdown, or else at the first comparison."""
    verdict = entry.comparison.verdict if entry.comparison else None
    return verdict.change if verdict and verdict.outcome == "slower" else 0, verdict is not None


def _colours(report: Report) -> dict[str, str]:
    others = {workload.backend for run in report.runs for workload in run.workloads} - _BUILT_IN_COLOURS.keys()
    return _BUILT_IN_COLOURS | dict(zip(sorted(others), cycle(_OTHER_COLOURS)))


def _charts(entry: Entry) -> dict[str, Any]:
    """Return what charts.js draws for a run."""
    run, comparison, roofs = entry.run, entry.comparison, roofline(entry.run)
    compared = comparison if comparison and comparison.verdict.outcome != "incomparable" else None
    return {
        "emulated": run.emulated,
        "latency": asdict(run.latency_us),
        "samples": thinned(run.samples_us, _MOST_SAMPLES),
        "baseline": thinned(compared.baseline.samples_us, _MOST_SAMPLES) if compared else None,
        "workloads": [
            {"name": w.name, "backend": w.backend, "kernel": w.kernel, "us": w.time_us} for w in run.workloads
        ],
        "roofline": asdict(roofs) if roofs else None,
        "changes": [
            {"name": layer.name, "us": layer.change_us, "culprit": layer in compared.verdict.culprits}
            for layer in tables.ranked(compared)[:_MOST_CHANGES]
        ]
        if compared
        else [],
    }
