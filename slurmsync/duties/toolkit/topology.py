"""Tells Slurm where the VMs physically are, a few minutes' changes at a time."""

import json
from pathlib import Path

from slurmsync.core import topology
from slurmsync.core.cluster import Kind
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Outcome
from slurmsync.duties.context import Context
from slurmsync.files import read_if_present

# The original keeps the same file, so switching either way reloads nothing.
_SUMMARY = "cloud_topology.summary.json"


def told_hosts(folder: Path) -> dict[str, str]:
    """The physical hosts that the installed topology was rendered from."""
    try:
        hosts = json.loads(read_if_present(folder / _SUMMARY) or b"{}")["physical_host"]
        return {name: host for name, host in hosts.items() if isinstance(host, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def update_topology(context: Context, situation: Situation) -> None:
    folder = Path(context.cluster.output_dir)
    told = told_hosts(folder)
    if steps := context.report.sift(topology.plan_moves(told, situation), context.dry_run):
        context.memory.topology["tried"] = context.now()
        if _apply(context, situation, folder, topology.physical_hosts(told, situation)):
            context.report.add(steps, Outcome.DONE)


def _apply(context: Context, situation: Situation, folder: Path, hosts: dict[str, str]) -> bool:
    # Rendering is a dozen modules, which a pass with no moves does not need.
    from slurmsync.config.section import Section
    from slurmsync.config.yamlfile import read_yaml
    from slurmsync.duties.reconfigure import daemons, transaction
    from slurmsync.duties.reconfigure.render_files import render_topology

    with transaction.alone(context) as alone:
        if not alone or transaction.interrupted(context):
            return False
        config = Section(read_yaml(context.config_path), str(context.config_path))
        if (file := render_topology(context, config, hosts)) is None:
            return False
        swap = transaction.swap_for(folder / file.name, *file[1:])
        summary = transaction.swap_for(folder / _SUMMARY, _summary(hosts, situation), 0o600)
        # 23.02 orders its nodes by switch, and can reorder them only at a start.
        change = transaction.Change(
            hash="",
            swaps=tuple(filter(None, [swap, summary])),
            daemon=daemons.CONTROLLER if swap else "",
            reload_only=context.slurm.version() != (23, 2),
        )
        transaction.carry_out(context, change)
    return True


def _summary(hosts: dict[str, str], situation: Situation) -> str:
    cluster, machines = situation.cluster, situation.snapshot.machines
    names = {
        kind: [name for nodeset in cluster.of_kind(kind) for name in cluster.node_names(nodeset)]
        for kind in Kind
    }
    plain = names[Kind.VM] + names[Kind.GKE]
    summary = {
        "physical_host": {name: "" for name in plain if name in machines} | hosts,
        "down_nodes": [name for name in plain if name not in machines and name not in hosts],
        "tpu_nodes": names[Kind.TPU],
    }
    return json.dumps(summary)
