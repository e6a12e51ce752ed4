"""That there is one gate, and no way round it."""

import ast
import graphlib

import pytest

from slurmsync.engine.decide import PLANS
from slurmsync.engine.reconcile import all_duties
from slurmsync.engine.send import SENDERS
from slurmsync.engine.session import Options, Session
from slurmsync.gate.guards import GUARDS
from slurmsync.gcp.routes import ROUTES
from slurmsync.model.memory import Memory
from slurmsync.model.orders import Change
from slurmsync.model.step import Action
from tests.support.site import ROOT

SOURCE = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "slurmsync").rglob("*.py")
    if "emulator" not in path.parts
}


def imported_by(module):
    for node in ast.walk(SOURCE[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCE else node.module for name in names)


def importers_of(prefix):
    return short(m for m in SOURCE if any(name.startswith(prefix) for name in imported_by(m)))


def users_of(*attributes):
    return short(
        module
        for module, tree in SOURCE.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and ast.unparse(node).endswith(attributes)
    )


def short(modules):
    return {module.removeprefix("slurmsync.") for module in modules}


def outside_senders(modules):
    return {module for module in modules if not module.startswith("engine.send")}


def test_the_tables_are_complete(site):
    assert (GUARDS.keys(), SENDERS.keys()) == (set(Action), {*Action, Change})
    readers = Session(site.host, Options(str(site.config_path))).readers
    site.host.threaded = False
    assert list(all_duties(readers, Memory())) == list(PLANS)


def test_only_the_executor_reaches_a_sender_and_only_senders_a_writer():
    for writer in ("slurmsync.slurm.writer", "slurmsync.gcp.writer"):
        assert importers_of(writer) == {"engine.send.writers"}
    assert outside_senders(importers_of("slurmsync.engine.send")) == {"engine.executor"}
    assert importers_of("slurmsync.engine.executor") == {"engine.session"}


def test_a_duty_reaches_neither_the_engine_nor_the_state():
    reaching = importers_of("slurmsync.engine") | importers_of("slurmsync.state")
    assert {module for module in reaching if module.startswith(("duties", "core"))} == set()


def test_nothing_else_runs_a_program_or_speaks_http():
    assert importers_of("subprocess") == {"host"}
    assert users_of("host.run") == {"slurm.commands", "slurm.writer", "cli.doctor_checks"}
    assert users_of("._run", "._attempt", "._change") == {"slurm.commands", "slurm.writer"}
    assert users_of("transport.send") == {"gcp.client", "gcp.credentials", "gcp.metadata"}
    assert users_of("host.feed", "host.network.send") == {"notify.channels"}


def test_the_reading_clients_cannot_write(site):
    constants = (
        n.value for n in ast.walk(SOURCE["slurmsync.slurm.commands"]) if isinstance(n, ast.Constant)
    )
    assert {"update", "create", "delete", "reconfigure", "sbatch", "scancel"}.isdisjoint(constants)
    google = Session(site.host, Options(str(site.config_path))).readers.google
    for method in (method for method, route in ROUTES.items() if route.writes):
        with pytest.raises(TypeError, match="only reads"):
            google.prepare(method)


def test_other_modules_write_only_our_own_files():
    ways = (
        "files.write",
        "files.open",
        ".write_text",
        ".write_bytes",
        ".unlink",
        ".symlink",
        ".symlink_to",
        ".mkdir",
        ".rename",
        "os.replace",
        "path.replace",
    )
    ours = {module for module in outside_senders(users_of(*ways)) if not module.startswith("state")}
    assert ours == {
        *("files", "locks", "log"),
        *("engine.consoles", "engine.metrics", "engine.reconcile", "engine.run"),
        *("notify.channels", "notify.outbox", "engine.public"),
        *("slurm.syntax_check", "cli.demo"),  # In temporary folders.
    }


def test_no_imports_go_in_a_circle():
    graph = {module: set(imported_by(module)) & SOURCE.keys() for module in SOURCE}
    graph["slurmsync"] = set()  # Its `main` imports the command line once it is called.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCE)
