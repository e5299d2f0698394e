"""The tables that Markdown and HTML share. Each column of figures has one unit, so that the page can sort it."""

from collections import Counter
from collections.abc import Sequence

from neonsmith.measure.results import Case, Run, Workload
from neonsmith.measure.verdict import LayerChange, layer_changes
from neonsmith.reports import terminal
from neonsmith.reports.contents import Comparison, Report
from neonsmith.reports.terminal import Table


def runs(report: Report) -> Table:
    """Return the summary, with each run's number, and its file if there are several."""
    headings, rows, right = terminal.summary(report.runs)
    width = 2 if len(report.sources) > 1 else 1
    starts = [(str(entry.number), entry.source)[:width] for entry in report.entries]
    return Table(
        (*("run", "file")[:width], *headings),
        [(*start, *row) for start, row in zip(starts, rows, strict=True)],
        ("run", *right),
    )


def verdicts(report: Report) -> list[str]:
    return [
        f"Run {entry.number}, {terminal.title(entry.run)}, against {comparison.source}. {comparison.verdict}"
        for entry in report.entries
        if (comparison := entry.comparison)
    ]


def layers(run: Run) -> Table:
    """Return a row for each workload, in running order."""
    total = sum(workload.time_us for workload in run.workloads) or 1
    time = "emulated us" if run.emulated else "us"
    rows = [
        (
            str(number),
            ", ".join(w.layers) or w.name,
            w.backend,
            w.kernel,
            f"{w.macs:,}",
            f"{gmacs(w):.3f}" if gmacs(w) else "-",
            f"{w.time_us:,.1f}",
            f"{w.time_us / total:.1%}",
        )
        for number, w in enumerate(run.workloads, 1)
    ]
    figures = ("MACs", "GMAC/s", time, "share")
    return Table(("#", "layers", "backend", "kernel", *figures), rows, ("#", *figures))


def gmacs(workload: Workload) -> float:
    """Return its multiply-adds a nanosecond."""
    return workload.macs / workload.time_us / 1000 if workload.time_us else 0


def changes(run: Run, comparison: Comparison) -> Table:
    """Return the layers' times in two runs, the largest change first. Incomparable ones only stand side by side."""

    def times(layer: LayerChange) -> tuple[str, ...]:
        return ", ".join(layer.layers) or layer.name, f"{layer.before_us:,.1f}", f"{layer.after_us:,.1f}"

    def change(layer: LayerChange) -> tuple[str, ...]:
        return f"{layer.change_us:+,.1f}", f"{layer.change_us / layer.before_us:+.1%}" if layer.before_us else "-"

    headings = ("layers", "before, us", "after, us", "change, us", "change")
    if comparison.verdict.outcome == "incomparable":
        return Table(headings[:3], [times(layer) for layer in layer_changes(comparison.baseline, run)], headings[1:])
    return Table(headings, [(*times(layer), *change(layer)) for layer in ranked(comparison)], headings[1:])


def ranked(comparison: Comparison) -> list[LayerChange]:
    return sorted(comparison.verdict.layers, key=lambda layer: -abs(layer.change_us))


def cases(of: Sequence[Case]) -> Table:
    """Return a row for each case of a suite, with those that passed last."""
    ordered = sorted(of, key=lambda case: ("failed", "error", "skipped", "passed").index(case.outcome))
    rows = [(case.outcome, case.name, case.board, case.fault, case.message) for case in ordered]
    return Table(("outcome", "case", "board", "fault", "message"), rows)


def tally(of: Sequence[Case]) -> str:
    """Count the cases, as in `1 failed, 7 passed`."""
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(Counter(c.outcome for c in of).items()))
