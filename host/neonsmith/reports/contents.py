"""What a report is about: the runs in some files, each beside the run that it is compared with."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from neonsmith import profile
from neonsmith.errors import UsageError, about
from neonsmith.measure import results
from neonsmith.measure.results import Case, Results, Run
from neonsmith.measure.verdict import THRESHOLD, Verdict, baseline_for, compare

_PROFILE_WARNING = (
    "A profile keeps one sample, its median, which includes the per-layer timers. `bench` keeps them all."
)


@dataclass(frozen=True)
class Comparison:
    source: str  # where the baseline is from
    baseline: Run
    verdict: Verdict


@dataclass(frozen=True)
class Entry:
    number: int  # from 1, through all the files
    source: str
    run: Run
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Report:
    sources: dict[str, str]  # each file's name, and when it was made if it says
    entries: tuple[Entry, ...]
    cases: tuple[Case, ...] = ()

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries]

    def only(self, number: int) -> "Report":
        if not 1 <= number <= len(self.entries):
            raise UsageError(f"There is no run {number}. The files hold {len(self.entries)}, numbered from 1.")
        return replace(self, entries=(self.entries[number - 1],))


def read(paths: Sequence[Path], threshold: float = THRESHOLD) -> Report:
    """Read results and profiles, the oldest first."""
    # A report gets passed around, so it names folders only where they tell the files apart.
    distinct = len({path.name for path in paths}) == len(set(paths))
    files = [(path.name if distinct else path.as_posix(), _load(path)) for path in paths]
    entries: list[Entry] = []
    for index, (source, stored) in enumerate(files):
        earlier = [(name, other.runs) for name, other in reversed(files[:index])]
        for run in stored.runs:
            candidates = [*earlier, (f"the baseline in {source}", stored.baselines)]
            found = [(name, baseline_for(run, runs)) for name, runs in candidates]
            found += [(name, _counterpart(run, stored.runs, runs)) for name, runs in earlier]
            comparisons = (Comparison(name, old, compare(old, run, threshold)) for name, old in found if old)
            entries.append(Entry(len(entries) + 1, source, run, next(comparisons, None)))
    cases = next((stored.cases for _, stored in reversed(files) if stored.cases), ())
    return Report({source: stored.created for source, stored in files}, tuple(entries), cases)


def _counterpart(run: Run, beside: Sequence[Run], earlier: Sequence[Run]) -> Run | None:
    """Return the earlier run that differs in its options or its model's name, if there is no doubt which is meant."""
    if len(beside) == len(earlier) == 1:
        new, old = ({layer for w in side.workloads for layer in w.layers} for side in (run, earlier[0]))
        return earlier[0] if earlier[0].model == run.model or 2 * len(new & old) > len(new) else None
    own, others = (
        [r for r in runs if (r.model, r.identity) == (run.model, run.identity)] for runs in (beside, earlier)
    )
    return others[0] if len(own) == len(others) == 1 else None


def _load(path: Path) -> Results:
    with about(f"Cannot read {path}"):
        content = path.read_bytes()
    try:
        load = {results.FORMAT: Results.load, profile.FORMAT: _load_profile}[json.loads(content)["format"]]
        loaded = load(path)
        json.dumps(loaded.to_json(), allow_nan=False)  # No figure may be infinite, or not a number.
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"Cannot read {path}: it is damaged, or is not what `neonsmith bench -o FILE` or "
            "`neonsmith run --profile FILE` writes."
        ) from None
    return loaded


def _load_profile(path: Path) -> Results:
    run = asdict(profile.Profile.load(path))
    median = run["latency_us"]["median"]
    run["latency_us"] |= {"ci_low": median, "ci_high": median}
    run |= {"samples_us": [median], "warnings": [_PROFILE_WARNING, *run["fallbacks"]]}
    return Results.from_json({"created": "", "runs": [run]})
