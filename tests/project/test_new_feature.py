"""The feature that the architecture page adds works, with only the changes that it shows."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.site import ROOT

MANUAL = (ROOT / "docs/contributing/architecture.md").read_text()
STORY = """
import json, os, pathlib, sys

from slurmsync.emulator.server import Server

server = Server()
os.environ.update(server.environ)

from tests.support.site import ModelSite, cluster_config

site = ModelSite(pathlib.Path(sys.argv[1]), cluster_config(1, static=2), server)
site.set(idle_after="5m")
site.up(0, 1)
site.slurm.submit(["c-n-1"])
told = [result.err for result in site.minutes(8)]
site.sync("--record", record := str(site.folder / "pass.json"))
replayed = site.run("replay", record, "--json").json["notices"]
state = json.loads((site.state_dir / "state.json").read_text())["tables"]["idle_since"]
print(json.dumps([told, replayed, list(state)]))
"""


def insert(path, after, text):
    before = path.read_text()
    assert before.count(after) == 1
    path.write_text(before.replace(after, after + text))


@pytest.mark.slow
def test_it_remembers_and_tells_once_and_replays(tmp_path):
    package = shutil.copytree(ROOT / "slurmsync", tmp_path / "slurmsync")
    *files, setting, entry = re.findall(r"(?s)```(?:python|text)\n(.*?)```", MANUAL)
    (package / "features/idle").mkdir()
    for name, text in zip(re.findall(r"The file `(\S+)`", MANUAL), files, strict=True):
        (package / name).write_text(text)
    insert(package / "model/settings.py", "    shadow: bool = False\n", setting)
    listed = package / "engine/features.py"
    insert(listed, "FEATURES = [\n", entry)
    insert(listed, "import NamedTuple\n", "from slurmsync.features.idle.state import IdleState\n")

    (tmp_path / "site").mkdir()
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"], str(ROOT)])
    argv, env = [sys.executable, "-c", STORY, tmp_path / "site"], os.environ | {"PYTHONPATH": path}
    told, replayed, remembered = json.loads(subprocess.check_output(argv, cwd=tmp_path, env=env))
    assert ["idle for long" in text for text in told] == [False] * 5 + [True] + [False] * 2
    assert ([each["names"] for each in replayed], remembered) == ([["c-n-0"]], ["c-n-0"])


def test_every_path_in_the_manual_exists():
    paths = set(re.findall(r"`((?:\w+/)+\w+\.py)`", MANUAL))
    missing = [p for p in paths if not ((ROOT / "slurmsync" / p).exists() or (ROOT / p).exists())]
    assert [path for path in missing if "/idle/" not in path] == []
    folders = [path.name for path in (ROOT / "slurmsync/features").iterdir()]
    assert [name for name in folders if name not in MANUAL and "__" not in name] == []
