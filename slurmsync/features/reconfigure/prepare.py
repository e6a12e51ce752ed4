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
from slurmsync.features.reconfigure.topology_summary import told_hosts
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
    installed = installed_config(readers)
    is_current = _is_current(readers, installed, fetched, in_doubt)
    if is_current and not readers.config_damage:
        return Change(fetched.hash, ())
    _refuse_loss_of_all_partitions(installed, fetched)

    config = swap_for(readers.installation.config_path, fetched.content.decode(), 0o600)
    swaps: list[Swap] = []
    if readers.metadata.role == "controller":
        swaps = _swaps_of_slurm_files(readers, fetched, going, busy)
        daemon = CONTROLLER if in_doubt or swaps else ""
    elif installed is None or is_current:
        daemon = ""
    else:
        daemon = _daemon_of_other_host(readers.metadata.role, fetched)
    return Change(fetched.hash, _with_diffs(config, swaps), daemon)


def _is_current(
    readers: Readers, installed: Mapping[str, Any] | None, fetched: Fetched, in_doubt: bool
) -> bool:
    """Whether the installed config shows that this host already runs on the fetched config."""
    is_same = installed is not None and layouts.same_meaning(installed, fetched.config.values)
    if in_doubt:
        return False
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    if readers.metadata.role == "controller" and readers.installation.hash_path.exists():
        return False
    return is_same


def _refuse_loss_of_all_partitions(installed: Mapping[str, Any] | None, fetched: Fetched) -> None:
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")


def _swaps_of_slurm_files(
    readers: Readers, fetched: Fetched, going: Collection[str], busy: Collection[str]
) -> list[Swap]:
    folder = Path(fetched.cluster.output_dir)
    hosts = told_hosts(folder) if readers.settings.topology else {}
    release = fetched.cluster.release
    files = render_files(readers, fetched.config, release, folder, hosts, going, busy)
    check_syntax(readers.slurm, {file.name: file.content for file in files}, folder)
    swaps = (swap_for(folder / file.name, file.content, file.mode, file.link) for file in files)
    return [swap for swap in swaps if swap and not _differs_only_in_held_nodes(swap)]


def _daemon_of_other_host(role: str, fetched: Fetched) -> str:
    is_a_node = role != "login" or fetched.cluster.release.logins_are_nodes
    return "slurmd" if is_a_node else "sackd"


def _with_diffs(config: Swap | None, slurm_files: list[Swap]) -> tuple[Swap, ...]:
    swaps = [config, *slurm_files] if config else slurm_files
    return tuple(swap._replace(diff=diff_of(swap, is_config=swap is config)) for swap in swaps)


def _differs_only_in_held_nodes(swap: Swap) -> bool:
    same = exclusions.with_added(swap.old or "", "") == swap.new and swap.mode == swap.old_mode
    return same and not swap.link


def installed_config(readers: Readers) -> Mapping[str, Any] | None:
    if readers.config_damage and readers.config_path == readers.installation.config_path:
        return None
    try:
        return dict(read_yaml(readers.config_path))
    except (UsageError, TypeError, ValueError):
        return None
