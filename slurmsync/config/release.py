"""Works out the cluster's release. Clusters keep the scripts of the one that made them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slurmsync.config.installation import Installation
from slurmsync.model.cluster import Cluster
from slurmsync.model.release import FIRST_SPLIT, LATEST, SINGLE_FILE, Release

_FROM_THE_CONTROLLER = "/run/slurm/conf"  # Where other hosts get Slurm's files.


class Clue(NamedTuple):
    text: str
    oldest: int = FIRST_SPLIT
    newest: int = LATEST


def find_release(cluster: Cluster, installation: Installation) -> tuple[Release, list[str]]:
    """The release, and the clues that narrowed it. A clue that defies a surer clue is ignored."""
    if not cluster.split:
        return SINGLE_FILE, ["the config is a single file"]
    release = Release()
    reasons = []
    for text, oldest, newest in _clues(cluster, installation):
        narrower = Release(max(release.oldest, oldest), min(release.newest, newest))
        if narrower.oldest <= narrower.newest and narrower != release:
            release = narrower
            reasons.append(text)
    return release, reasons or ["nothing that is installed says more"]


def _clues(cluster: Cluster, installation: Installation) -> Iterator[Clue]:
    """The surest first. Slurm's files come late, since slurmsync 1.0 may have written them."""
    if minor := installation.settings.toolkit_release:
        yield Clue("the setting toolkit_release", min(minor, LATEST), min(minor, LATEST))
    if installation.path("resume.py").exists():
        yield _script(installation, "repair.py", 80)
        yield _script(installation, "resume_wrapper.sh", 56)
    for name, since in (("slurmd_timeout", 63), ("private_data", 42)):
        if name in cluster.parameters:
            yield Clue(f"the config has {name}", oldest=since)
    for folder in (Path(cluster.output_dir), Path(_FROM_THE_CONTROLLER)):
        with suppress(OSError):
            yield from _in_slurms_files(folder)
            break
    # Terraform writes every parameter that its release has, set or not.
    if "resume_rate" in cluster.parameters and "no_comma_params" in cluster.parameters:
        for name, since in (("private_data", 42), ("slurmd_timeout", 63)):
            if name not in cluster.parameters:
                yield Clue(f"the config lacks {name}", newest=since - 1)


def _script(installation: Installation, name: str, since: int) -> Clue:
    if installation.path(name).exists():
        return Clue(f"{name} is installed", oldest=since)
    return Clue(f"{name} is not installed", newest=since - 1)


def _in_slurms_files(folder: Path) -> Iterator[Clue]:
    def has(pattern: bytes) -> bool:
        return bool(re.search(rb"(?im)^" + pattern, conf))

    conf = (folder / "cloud.conf").read_bytes()
    if has(rb"NodeSet=x-login\b"):
        yield Clue("cloud.conf has x-login", newest=40)
    else:
        yield Clue("cloud.conf lacks x-login", oldest=41)
    if (folder / "topology.yaml").exists():
        yield Clue("there is a topology.yaml", oldest=77)
    elif (folder / "topology.conf").exists():
        yield Clue("there is only a topology.conf", newest=76)
    if has(rb"SlurmdTimeout="):
        yield Clue("cloud.conf has SlurmdTimeout", oldest=63)
    else:
        yield Clue("cloud.conf lacks SlurmdTimeout", newest=62)
    if has(rb"PrivateData=cloud\s*$"):
        yield Clue("cloud.conf has PrivateData=cloud", newest=41)
    elif has(rb"LaunchParameters="):  # It is written along with that.
        yield Clue("cloud.conf lacks PrivateData=cloud", oldest=42)
