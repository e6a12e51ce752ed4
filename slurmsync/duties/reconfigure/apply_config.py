"""Applies a new config: fetch, render and check everything, and only then change anything."""

import difflib
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from slurmsync.config.cluster import read_cluster
from slurmsync.config.layouts import same_meaning
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core import hostlists
from slurmsync.core.cluster import Cluster
from slurmsync.core.faults import Fault
from slurmsync.core.recovery import after_failure, pause_after
from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.duties.reconfigure import daemons, transaction
from slurmsync.duties.reconfigure.detect import is_applied
from slurmsync.duties.reconfigure.fetch_config import Fetched, fetch_config
from slurmsync.duties.reconfigure.render_files import render_files
from slurmsync.duties.reconfigure.transaction import Change, Swap, swap_for
from slurmsync.duties.toolkit.topology import told_hosts
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp.bucket import Bucket
from slurmsync.log import log
from slurmsync.render.files import SlurmFile

_WHY = "the config in the bucket changed"
_SECRET = re.compile(r"(?i)((?:pass|secret|token|developer_key)\w*[\"']?(?:=|: )).+")


def resume_applying(context: Context) -> None:
    with transaction.alone(context) as alone:
        if alone and (change := transaction.interrupted(context)):
            log.warning("carrying on with a reconfigure that was interrupted")
            with _remembering_failure(context, change.hash):
                _commit(context, change)


def apply_config(context: Context, bucket: Bucket, digest: str) -> None:
    retry = context.memory.config_failures.get(digest)
    # The first failure is retried at once, and later ones after a growing pause.
    waits = retry and retry.failures > 1 and context.now() < retry.at + pause_after(retry.failures)
    if retry and waits and not context.dry_run:
        context.report.notice(f"the new config is not applied: {retry.error}")
        return
    with transaction.alone(context) as alone, _remembering_failure(context, digest):
        if not alone or transaction.interrupted(context):
            return
        with context.deadline.suspended():
            fetched = fetch_config(context, bucket)
            if is_applied(context, fetched.hash):
                return
            change, secrets = _prepare(context, fetched)
            if change.daemon == daemons.CONTROLLER and (busy := _in_use(context, fetched.cluster)):
                context.report.notice(f"the new config waits, since it would end the jobs {busy}")
                return
        if context.dry_run:
            context.report.add(_steps(change), Outcome.PLANNED)
            context.report.diffs.update({s.path: _diff(s, secrets) for s in change.swaps})
        else:
            _commit(context, change)


@contextmanager
def _remembering_failure(context: Context, digest: str) -> Iterator[None]:
    try:
        yield
    except (Failure, UsageError, OSError) as error:
        earlier = context.memory.config_failures.get(digest)
        retry = after_failure(
            earlier, Action.WRITE, digest, Fault.PASSING, str(error), context.now()
        )
        context.memory.config_failures = {digest: retry}
        raise Failure(f"the new config is not applied: {error}") from None


def _prepare(context: Context, fetched: Fetched) -> tuple[Change, Sequence[str]]:
    try:
        installed = read_yaml(context.config_path)
    except UsageError:
        installed = None
    is_controller = context.metadata.role == "controller"
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    trusted = not (is_controller and context.hash_path.exists())
    if installed and trusted and same_meaning(installed, fetched.config.values):
        return Change(fetched.hash, ()), ()
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")

    swaps = [swap_for(context.config_path, fetched.content.decode(), 0o600)]
    secrets: Sequence[str] = ()
    if is_controller:
        folder = Path(fetched.cluster.output_dir)
        hosts = told_hosts(folder) if context.settings.topology else {}
        files, secrets = render_files(context, fetched.config, fetched.split, folder, hosts)
        _check_syntax(context, files, folder)
        swaps += [swap_for(folder / file.name, *file[1:]) for file in files]
        daemon = daemons.CONTROLLER if any(swaps[1:]) else ""
    elif installed is None:
        daemon = ""
    else:
        daemon = "sackd" if fetched.split and context.metadata.role == "login" else "slurmd"
    return Change(fetched.hash, tuple(filter(None, swaps)), daemon), secrets


def _in_use(context: Context, new: Cluster) -> str:
    """Slurm kills the jobs of what a config drops, and terraform may only be partway through."""
    old = context.cluster
    names = (name for nodeset in old.nodesets.values() for name in old.node_names(nodeset))
    if dropped := [name for name in names if not new.locate(name).defined]:
        nodes = context.slurm.nodes().nodes
        if busy := [name for name in dropped if name in nodes and nodes[name].has_jobs]:
            return f"on {hostlists.abridge(busy, 200)}"
    for partition in sorted(old.partitions - new.partitions):
        if context.slurm.run("squeue", "-a", "-h", "-o", "%A", "-p", partition):
            return f"in partition {partition}"
    return ""


def _check_syntax(context: Context, files: Sequence[SlurmFile], folder: Path) -> None:
    """slurmctld has no check-only mode, but every client parses slurm.conf."""
    with tempfile.TemporaryDirectory(prefix="slurmsync-") as name:
        stage = Path(name)
        for file in files:
            if file.name in ("slurm.conf", "cloud.conf"):
                content = file.content.replace(f"{folder}/cloud.conf", f"{stage}/cloud.conf")
                (stage / file.name).write_text(content, errors="surrogateescape")
        for other in folder.glob("*"):  # The site's own includes.
            if not (stage / other.name).exists():
                (stage / other.name).symlink_to(other)
        try:
            context.slurm.run(
                "scontrol", "show", "hostnames", "x", SLURM_CONF=f"{stage}/slurm.conf"
            )
        except Failure as failure:
            problem = str(failure).replace(f"{stage}/", "")
            raise Failure(f"Slurm rejects the rendered files: {problem}") from None


def _commit(context: Context, change: Change) -> None:
    transaction.carry_out(context, change)
    context.adopt(read_cluster(context.config_path))
    context.memory.config_failures = {}
    context.report.add(_steps(change), Outcome.DONE)
    if change.daemon and not change.reload_only:
        with context.deadline.suspended():
            daemons.announce(context, f"slurmsync: new cluster config; {change.daemon} restarted")


def _steps(change: Change) -> list[Step]:
    steps = [Step(Action.WRITE, Path(s.path).name, "reconfigure", _WHY) for s in change.swaps]
    if change.daemon and not change.reload_only:
        steps.append(Step(Action.RESTART, change.daemon, "reconfigure", _WHY))
    return steps


def _diff(swap: Swap, secrets: Sequence[str]) -> list[str]:
    old, new = (swap.old or "").splitlines(), swap.new.splitlines()
    lines = list(difflib.unified_diff(old, new, swap.path, f"{swap.path} (new)", lineterm=""))
    for secret in filter(None, secrets):
        lines = [line.replace(secret, "***") for line in lines]
    return [_SECRET.sub(r"\1***", line) for line in lines]
