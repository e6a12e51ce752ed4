"""Holds the figures against the targets, and says how and where they were measured."""

import os
import platform
import re
import subprocess
from pathlib import Path

from tests.support.real_slurm import main_prefix

_UNITS = {
    "floors": "x floor",
    "growth": "x the CPU time at a tenth of the size",
    "peak_mb": "MB",
    "requests": "requests",
    "reads": "reads, batch parts counted",
    "calls": "requests, batch parts counted",
    "passes": "passes",
    "minutes": "minutes",
    "read_mb": "MB read",
    "wall_seconds": "s of wall time",
    "bucket_listings": "bucket listing",
}
_COLUMNS = {
    "CPU": "{cpu_seconds:.2f} s",
    "Floor": "{floor_cpu_seconds:.2f} s",
    "Ratio": "{floors:.2f}",
    "Wall": "{wall_seconds:.2f} s",
    "Peak": "{peak_mb:.0f} MB",
    "Requests (API + metadata)": "{requests:g} ({api_requests:g} + {metadata_requests:g})",
    "Read": "{read_mb:.2f} MB",
}


def summarize(cases, results, repeat):
    rows = {}
    for name, case in cases.items():
        figures, samples = results[name]
        if case.baseline:
            baseline, _ = results[case.baseline]
            figures = figures | {"growth": figures["cpu_seconds"] / baseline["cpu_seconds"]}
        targets = {
            key: {"most": most, "met": figures[key] <= most} for key, most in case.targets.items()
        }
        rows[name] = {"title": case.title, **figures, "targets": targets, "samples": samples}
    return {"machine": _machine(), "cases": rows, "notes": list(_notes(cases, rows, repeat))}


def as_markdown(summary):
    titles = ["Case", *_COLUMNS, "Targets"]
    table = [titles, ["---"] * len(titles)]
    for row in summary["cases"].values():
        cells = [form.format(**row) if "floors" in row else "" for form in _COLUMNS.values()]
        table.append([row["title"], *cells, "; ".join(_verdicts(row))])
    lines = [f"| {' | '.join(cells)} |" for cells in table]
    machine = "{cores} cores of {processor}, {memory_gb} GB, {system}; Python {python}; {slurm}."
    notes = [f"- {note}" for note in summary["notes"]]
    return "\n".join([*lines, "", machine.format(**summary["machine"]), "", *notes])


def _verdicts(row):
    for key, target in row["targets"].items():
        verdict = "met" if target["met"] else "**missed**"
        yield f"{target['most']} {_UNITS[key]}: {verdict} ({round(row[key], 2):g})"


def _notes(cases, rows, repeat):
    yield (
        f"Medians of {repeat}, after a warm-up. CPU time includes children, and the peak is that "
        "of the largest process. The floor is the CPU time of importing googleapiclient.discovery "
        "and google.auth.transport.requests, then running `scontrol show nodes` once."
    )
    for row in rows.values():
        if "race_seconds" in row:
            yield (
                f"{row['title']}: at most {row['race_seconds']:.1f} s passed from asking Slurm for "
                "the last time until it had taken the DOWNs."
            )
    if any(case.jobs for case in cases.values()):
        yield (
            "In the rows with jobs, the nodes are in the real controller, but `squeue` replays its "
            "answer for one real job under many ids, so its own cost is left out."
        )
    yield (
        "Only the nodes that are preempted have had a slurmd. The others have no SlurmdStartTime, "
        "which a quiet pass does not act on, and slightly shorter records than real ones."
    )


def _machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    slurm = subprocess.check_output([main_prefix() / "sbin/slurmctld", "-V"], text=True)
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 10**9),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "slurm": slurm.strip(),
    }
