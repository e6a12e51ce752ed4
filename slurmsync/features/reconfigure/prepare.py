"""From a config to the files that it changes, rendered and checked. Nothing is written."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from slurmsync.config import layouts
from slurmsync.config.yamlfile import read_yaml
from slurmsync.errors import UsageError
from slurmsync.features.reconfigure.diffs import diff_of
from slurmsync.features.reconfigure.fetch_config import Fetched
from slurmsync.features.reconfigure.render_files import render_files
from slurmsync.features.reconfigure.swaps import swap_for
from slurmsync.features.topology.read import told_hosts
from slurmsync.model.orders import CONTROLLER, Change, Swap
from slurmsync.reading.readers import Readers
from slurmsync.slurm import exclusions
from slurmsync.slurm.syntax_check import check_syntax


def prepare(
    readers: Readers,
    fetched: Fetched,
    in_doubt: bool,
    going: Collection[str] = (),
    busy: Collection[str] = (),
) -> Change:
    """The nodesets that are `going` or `busy` keep the size that they have."""
    installed, is_controller = installed_config(readers), readers.metadata.role == "controller"
    is_same = installed is not None and layouts.same_meaning(installed, fetched.config.values)
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    trusted = not (in_doubt or (is_controller and readers.installation.hash_path.exists()))
    if is_same and trusted and not readers.config_damage:
        return Change(fetched.hash, ())
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")

    config = swap_for(readers.installation.config_path, fetched.content.decode(), 0o600)
    swaps: list[Swap] = []
    if is_controller:
        folder = Path(fetched.cluster.output_dir)
        hosts = told_hosts(folder) if readers.settings.topology else {}
        release = fetched.cluster.release
        files = render_files(readers, fetched.config, release, folder, hosts, going, busy)
        check_syntax(readers.slurm, {file.name: file.content for file in files}, folder)
        rendered = (swap_for(folder / file.name, *file[1:]) for file in files)
        swaps = [swap for swap in rendered if swap and not _only_has_held_nodes(swap)]
        daemon = CONTROLLER if in_doubt or swaps else ""
    elif installed is None or (is_same and trusted):
        daemon = ""
    else:
        is_a_node = readers.metadata.role != "login" or fetched.cluster.release.logins_are_nodes
        daemon = "slurmd" if is_a_node else "sackd"
    told = (s._replace(diff=diff_of(s, s is config)) for s in [config, *swaps] if s)
    return Change(fetched.hash, tuple(told), daemon)


def _only_has_held_nodes(swap: Swap) -> bool:
    same = exclusions.with_added(swap.old or "", "") == swap.new and swap.mode == swap.old_mode
    return same and not swap.link


def installed_config(readers: Readers) -> Mapping[str, Any] | None:
    if readers.config_damage and readers.config_path == readers.installation.config_path:
        return None
    try:
        return dict(read_yaml(readers.config_path))
    except (UsageError, TypeError, ValueError):
        return None
