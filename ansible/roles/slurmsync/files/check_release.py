"""Fails unless this Python's slurmsync can start. Prints the folders that it writes to, as JSON.

Usage: check_release.py CONFIG <SETTINGS
"""

import importlib
import json
import pkgutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import slurmsync
from slurmsync.config.cluster import Cluster, read_cluster
from slurmsync.config.settings import read_settings
from slurmsync.errors import UsageError


def import_everything():
    """The command line imports lazily, so --version alone would prove little."""
    for module in pkgutil.walk_packages(slurmsync.__path__, "slurmsync."):
        if module.name != "slurmsync.__main__":
            importlib.import_module(module.name)


def check_for_misnamed_settings(folder):
    """With such a file there, every pass would stop."""
    with suppress(ImportError):  # A roll-back may install a release that has no such rule.
        from slurmsync.config.settings_file import refuse_lookalikes

        refuse_lookalikes(folder / "slurmsync.yaml")


def parse_settings(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slurmsync_settings")
        path.write_bytes(content)
        return read_settings(path, required=True)


def main(config, settings_content):
    import_everything()
    check_for_misnamed_settings(config.parent)
    settings = parse_settings(settings_content)
    # Without a config, the first pass fetches one.
    cluster = read_cluster(config) if config.exists() else Cluster("", {})
    state_dir = config.parent / settings.state_dir
    print(json.dumps({"log": str(Path(cluster.log_dir)), "state": str(state_dir)}))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.stdin.buffer.read())
    except UsageError as error:
        sys.exit(str(error))
