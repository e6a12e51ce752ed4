import gc
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from slurmsync.emulator.server import Server
from slurmsync.model.grouping import group
from tests.support import isolation, real_slurm, rendered, shortcuts
from tests.support.site import ROOT, ModelSite, RealSite, cluster_config

# Before anything imports google-auth, which reads the metadata server's address only once.
PRIVATE_NETWORK = isolation.enter_private_network()
SERVER = Server()
SCRATCH = tempfile.TemporaryDirectory(prefix="slurmsync-tests-")
STRAYS = Path(SCRATCH.name, "strays")
os.environ.update(
    SERVER.environ,
    SLURMSYNC_TEST_STRAYS=str(STRAYS),
    PYTHONPATH=str(ROOT / "tests" / "support" / "guard"),
    HYPOTHESIS_STORAGE_DIRECTORY=SCRATCH.name,
)
for variable in ("SLURM_CONFIG_YAML", "SLURMSYNC_SETTINGS", "COLUMNS"):
    os.environ.pop(variable, None)
isolation.adopt_orphans()
shortcuts.take()
gc.set_threshold(200_000)  # As in the program. The large tables would spend a third on collecting.

import tests.support.guard.sitecustomize  # noqa: E402, F401


def pytest_addoption(parser):
    what = "what the emulator does with forms of request that nobody is known to send"
    parser.addoption("--unproven", choices=["refused", "empty"], default="", help=what)


def pytest_collection_modifyitems(items):
    """Tests that wait run beside those that compute, and the long ones are over first."""
    places = {}
    for folder, own in group(items, lambda item: item.path.parent.name).items():
        span = {"deploy": 0, "real_slurm": 0.5, "soak": 0.5}.get(folder, 1)
        places |= {test: span * number / len(own) for number, test in enumerate(own)}
    items.sort(key=places.get)


def pytest_unconfigure():
    SCRATCH.cleanup()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def strays():
    """Fails a test that tried to reach any address but loopback."""
    yield STRAYS
    if STRAYS.exists():
        addresses = STRAYS.read_text()
        STRAYS.unlink()
        pytest.fail(f"the test tried to contact {addresses}")


@pytest.fixture
def server():
    yield SERVER
    SERVER.latency, SERVER.trickles = 0, ""


@pytest.fixture
def make_site(tmp_path, server, pytestconfig):
    def make(config):
        site = ModelSite(tmp_path, config, server)
        site.cloud.unproven = pytestconfig.getoption("unproven")
        return site

    return make


@pytest.fixture
def site(make_site):
    return make_site(cluster_config())


@pytest.fixture
def open_folder():
    """Unlike tmp_path, one that other users can enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("on_slurm"):
        names = marker.args or list(real_slurm.PREFIXES)
        metafunc.parametrize("prefix", [real_slurm.PREFIXES[name] for name in names], ids=names)


@pytest.fixture
def prefix():
    return real_slurm.main_prefix()


@pytest.fixture
def slurm(open_folder, prefix):
    if not (real_slurm.is_installed(prefix) and PRIVATE_NETWORK):
        pytest.skip(
            f"needs the Slurm in {prefix}, and root for a private network namespace: "
            "run `sudo scripts/test`"
        )
    daemons = real_slurm.RealSlurm(open_folder / "slurm", prefix)
    # These tests race real timers, beside others that only compute.
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, usual - 10)
    yield daemons
    os.setpriority(os.PRIO_PROCESS, 0, usual)
    daemons.close()


@pytest.fixture
def make_real_site(open_folder, server, slurm, request):
    (folder := open_folder / "scripts").mkdir()
    in_process = bool(request.node.get_closest_marker("in_process"))
    return lambda config: RealSite(folder, config, server, slurm, in_process)


@pytest.fixture
def rendered_site(make_real_site):
    site = rendered.prepare(make_real_site(cluster_config(1)))
    site.set(reconfigure_deadline=6)  # Or a roll-back would wait two minutes.
    return site


@pytest.fixture(scope="session")
def offline_pip():
    """An environment in which pip installs the wheels that scripts/test fetched."""
    wheels = ROOT / ".cache" / "wheels"
    if not wheels.is_dir():
        pytest.skip("needs the wheels that scripts/test fetches")
    others = {key: value for key, value in os.environ.items() if not key.startswith("PIP_")}
    return others | {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The work tree as a git repository of its own, since building writes into the source."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in ("slurmsync", "ansible"):
        if (ROOT / name).exists():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md"):
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *words], cwd=copy, check=True)
    return copy
