"""Fails unless this Python's slurmsync can start. Prints the folders that it writes to, as JSON.

Usage: check_release.py CONFIG SETTINGS_AS_YAML
"""

import importlib
import json
import pkgutil
import sys
import tempfile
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


def parse_settings(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slurmsync_settings")
        path.write_text(text, encoding="utf-8")
        return read_settings(path, required=True)


def main(config, settings_text):
    import_everything()
    settings = parse_settings(settings_text)
    # Without a config, the first pass fetches one.
    cluster = read_cluster(config) if config.exists() else Cluster("", {})
    state_dir = config.parent / settings.state_dir
    print(json.dumps({"log": str(Path(cluster.log_dir)), "state": str(state_dir)}))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except UsageError as error:
        sys.exit(str(error))
