"""Runs one case: a warm-up, then the floor and a pass in turn."""

import json
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from tests.bench import controller, scenes, stopwatch, waves
from tests.bench.cluster import BenchSite
from tests.support.real_slurm import RealSlurm, main_prefix

_MB = 10**6
_MOST_WARM_UPS = 6
_FLOOR = """\
import googleapiclient.discovery, google.auth.transport.requests, subprocess, sys
subprocess.run([sys.argv[1], "show", "nodes"], capture_output=True, check=True)
"""


def measure(case, server, repeat, profile=None):
    """The median of each figure, and the samples that they came from."""
    with _site(case, server) as site:
        _warm_up(site)
        if not hasattr(scenes, case.scene):
            figures = getattr(waves, case.scene)(site)
            return figures, [figures]
        scene = getattr(scenes, case.scene)(site)
        server.latency = case.latency
        samples = [_sample(scene) for _ in range(repeat)]
        races = [_race(scene) for _ in range(repeat if case.scene == "Preemption" else 0)]
        if profile:
            scene.stage()
            report, _ = _pass(site, sys.executable, "-m", "cProfile", "-o", profile)
            scene.check(report)
    figures = {key: median(sample[key] for sample in samples) for key in samples[0]}
    figures["floors"] = figures["cpu_seconds"] / figures["floor_cpu_seconds"]
    if races:
        figures["race_seconds"] = max(races)
    return figures, samples


@contextmanager
def _site(case, server):
    server.latency = 0
    with tempfile.TemporaryDirectory(prefix="slurmsync-bench-") as name:
        folder = Path(name)
        slurm = RealSlurm(folder / "slurm", main_prefix())
        with controller.silent_slurmds(), closing(slurm):
            yield BenchSite(folder, case, server, slurm)


def _warm_up(site):
    """The first pass sets the host up, so it is never the quiet one."""
    _floor(site)
    _pass(site)
    for _ in range(_MOST_WARM_UPS):
        report, _ = _pass(site)
        if not report["steps"]:
            break
    scenes.Quiet(site).check(report)
    assert (site.folder / ".config.hash").exists(), "the config was not applied"
    assert any((site.folder / "custom").iterdir()), "no custom script was installed"


def _sample(scene):
    scene.stage()
    floor = _floor(scene.site)
    report, cost = _pass(scene.site)
    scene.check(report)
    return cost | {f"floor_{key}": value for key, value in floor.items()}


def _race(scene):
    scene.stage()
    assert scene.site.run("--debug").status == 0
    return scene.race_window()


def _floor(site):
    _, cost = _timed(site, sys.executable, "-c", _FLOOR, site.slurm.bin / "scontrol")
    return cost


def _pass(site, *wrapper):
    cloud = site.cloud
    cloud.calls.clear()
    cloud.http_requests.clear()
    cloud.bytes_sent = 0
    out, cost = _timed(site, *wrapper, *site.program, "--config", site.config_path, "--json")
    report = json.loads(out)
    assert report["ran"] and report["ok"] and report["role"] == site.case.role, out[:2000]
    to_metadata = sum(path.startswith("/computeMetadata/") for path in cloud.http_requests)
    return report, cost | {
        "requests": len(cloud.http_requests),
        "api_requests": len(cloud.http_requests) - to_metadata,
        "metadata_requests": to_metadata,
        "read_mb": cloud.bytes_sent / _MB,
        "bucket_listings": len(site.calls("storage.objects.list")),
        "reads": len(cloud.calls) - len(cloud.mutations()),
    }


def _timed(site, *argv):
    path = site.folder / "cost"
    done = subprocess.run(
        [sys.executable, "-I", "-S", stopwatch.__file__, path, *argv],
        env=site.env,
        cwd=site.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr[-2000:]}"
    cpu, wall, peak = map(float, path.read_text().split())
    return done.stdout, {"cpu_seconds": cpu, "wall_seconds": wall, "peak_mb": peak / _MB}
