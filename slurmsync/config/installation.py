"""Where the config, our settings and our files are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from slurmsync.config.settings import read_settings
from slurmsync.config.settings_file import refuse_lookalikes
from slurmsync.errors import UsageError
from slurmsync.model.cluster import Cluster
from slurmsync.model.settings import Settings

DEFAULT_CONFIG = "/slurm/scripts/config.yaml"


class Installation(NamedTuple):
    config_path: Path
    settings: Settings
    settings_path: Path | None = None  # The file may not exist.

    def path(self, name: str) -> Path:
        """A relative path in a setting starts at the config's folder."""
        return self.config_path.parent / name

    @property
    def state_dir(self) -> Path:
        return self.path(self.settings.state_dir)

    @property
    def scripts_dir(self) -> Path:
        return self.path(self.settings.custom_scripts_dir)

    @property
    def hash_path(self) -> Path:
        return self.path(".config.hash")

    @property
    def last_good_path(self) -> Path:
        return self.state_dir / f"last-good-{self.config_path.name}"

    def has_had_a_config(self) -> bool:
        """Whether what is at that path is the cluster's, rather than a slip of the keyboard."""
        signs = [self.last_good_path]
        if self.config_path.name == "config.yaml":
            signs.append(self.hash_path)
        return os.path.exists(self.config_path) and any(map(os.path.exists, signs))

    def log_path(self, cluster: Cluster) -> Path:
        return self.path(self.settings.log_file or f"{cluster.log_dir}/slurmsync.log")


def config_path(config: str | None, environ: Mapping[str, str]) -> Path:
    return Path(config or environ.get("SLURM_CONFIG_YAML") or DEFAULT_CONFIG).absolute()


def last_good_settings_path(config: Path) -> Path:
    """Not in `state_dir`, which cannot be known while the settings are wrong."""
    return config.parent / Settings().state_dir / "last-good-settings.yaml"


def public_status_path(environ: Mapping[str, str]) -> Path:
    """No setting, since its readers cannot read the settings."""
    return Path(environ.get("SLURMSYNC_PUBLIC_DIR") or "/var/lib/slurmsync", "status.json")


def find_installation(
    config: str | None, settings: str | None, environ: Mapping[str, str]
) -> Installation:
    path = config_path(config, environ)
    try:
        path.parent.stat()
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None
    named = settings or environ.get("SLURMSYNC_SETTINGS")
    if named:
        return Installation(path, read_settings(Path(named), required=True), Path(named))
    beside = path.parent / "slurmsync.yaml"
    refuse_lookalikes(beside)
    return Installation(path, read_settings(beside, required=False), beside)
