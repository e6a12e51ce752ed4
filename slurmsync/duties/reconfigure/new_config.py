"""Plans a change of config: a new one, or one that is unfinished. Both meet the same guard."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from slurmsync.config.cluster import parse_cluster
from slurmsync.config.layouts import same_meaning
from slurmsync.config.section import Section
from slurmsync.config.yamlfile import parse_yaml, read_yaml
from slurmsync.core.hostlists import abridge
from slurmsync.core.model.cluster import Cluster
from slurmsync.core.model.decision import Decision, Finding
from slurmsync.core.model.memory import Memory
from slurmsync.core.model.orders import CONTROLLER, Change, Swap
from slurmsync.core.plans import reconfigure
from slurmsync.duties.readers import Readers
from slurmsync.duties.reconfigure.detect import is_applied
from slurmsync.duties.reconfigure.fetch_config import Fetched, fetch_config
from slurmsync.duties.reconfigure.render_files import render_files
from slurmsync.duties.reconfigure.swaps import swap_for
from slurmsync.duties.topology import told_hosts
from slurmsync.errors import Failure, UsageError

_SECRET = re.compile(r"(?i)((?:pass|secret|token|developer_key)\w*[\"']?(?:=|: )).+")


def plan_new(readers: Readers, digest: str, memory: Memory) -> Decision:
    """Everything is fetched, rendered and checked before any step is planned."""
    assert readers.bucket
    try:
        fetched = fetch_config(readers, readers.bucket)
        if is_applied(readers.installation, fetched.hash):
            return Decision(memory)
        change, secrets = _prepare(readers, fetched)
        busy = change.daemon == CONTROLLER and _jobs_ended(
            readers, readers.cluster, fetched.cluster
        )
    except (Failure, UsageError, OSError) as error:
        finding = Finding(f"the new config is not applied: {error}", is_error=True)
        memory = reconfigure.after_failure(digest, str(error), memory, readers.now())
        return Decision(memory, findings=[finding])
    if busy:
        finding = Finding(f"the new config waits, since it would end the jobs {busy}")
        return Decision(memory, findings=[finding])
    diffs = {swap.path: _diff(swap, secrets) for swap in change.swaps}
    return Decision(memory, reconfigure.steps_of(change), diffs=diffs)


def plan_unfinished(readers: Readers, change: Change, memory: Memory) -> Decision:
    config_path, ends = str(readers.installation.config_path.resolve()), ("", "")
    swap = next((swap for swap in change.swaps if swap.path == config_path), None)
    old, new = (_cluster_in(swap.old), _cluster_in(swap.new)) if swap else (None, None)
    if old and new and change.daemon == CONTROLLER:
        try:
            ends = _jobs_ended(readers, old, new), _jobs_ended(readers, new, old)
        except Failure as failure:
            if readers.slurm.answers(tries=3):
                raise Failure(f"it waits until Slurm says where jobs run: {failure}") from None
            # A dead controller must be started, and the old files are those known to suit its jobs.
            if not change.failure and any(reconfigure.dropped(old, new)):
                change = change._replace(failure="slurmctld cannot say which jobs it would end")
    change = reconfigure.carried_on(change, *ends)
    waits = (
        not change.failure and ends[1] and reconfigure.backs_off(change.hash, memory, readers.now())
    )
    return waits or Decision(memory, reconfigure.steps_of(change))


def _cluster_in(text: str | None) -> Cluster | None:
    try:
        content = (text or "").encode(errors="surrogateescape")
        return parse_cluster(Section(parse_yaml(content, "config"), "config"))
    except UsageError:
        return None


def _jobs_ended(readers: Readers, old: Cluster, new: Cluster) -> str:
    going = reconfigure.dropped(old, new)
    nodes, unclear = readers.slurm.nodes() if going.nodes else ({}, {})
    if garbled := unclear.keys() & going.nodes:
        raise Failure(f"cannot read {abridge(garbled, 200)}: {unclear[min(garbled)]}")
    in_use = readers.slurm.partitions_in_use() if going.partitions else set()
    return reconfigure.jobs_on(going, nodes, in_use)


def _prepare(readers: Readers, fetched: Fetched) -> tuple[Change, Sequence[str]]:
    config_path = readers.installation.config_path
    try:
        installed = read_yaml(config_path)
    except UsageError:
        installed = None
    is_controller = readers.metadata.role == "controller"
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    trusted = not (is_controller and readers.installation.hash_path.exists())
    if installed and trusted and same_meaning(installed, fetched.config.values):
        return Change(fetched.hash, ()), ()
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")

    swaps = [swap_for(config_path, fetched.content.decode(), 0o600)]
    secrets: Sequence[str] = ()
    if is_controller:
        folder = Path(fetched.cluster.output_dir)
        hosts = told_hosts(folder) if readers.settings.topology else {}
        files, secrets = render_files(readers, fetched.config, fetched.split, folder, hosts)
        readers.slurm.check_syntax({file.name: file.content for file in files}, folder)
        swaps += [swap_for(folder / file.name, *file[1:]) for file in files]
        daemon = CONTROLLER if any(swaps[1:]) else ""
    elif installed is None:
        daemon = ""
    else:
        daemon = "sackd" if fetched.split and readers.metadata.role == "login" else "slurmd"
    return Change(fetched.hash, tuple(filter(None, swaps)), daemon), secrets


def _diff(swap: Swap, secrets: Sequence[str]) -> list[str]:
    old, new = (swap.old or "").splitlines(), swap.new.splitlines()
    lines = list(difflib.unified_diff(old, new, swap.path, f"{swap.path} (new)", lineterm=""))
    for secret in filter(None, secrets):
        lines = [line.replace(secret, "***") for line in lines]
    return [_SECRET.sub(r"\1***", line) for line in lines]
