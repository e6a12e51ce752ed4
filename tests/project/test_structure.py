"""That there is one gate, and no way round it."""

import ast
import graphlib
from functools import cache
from typing import get_type_hints

import pytest

from slurmsync.engine.features import FEATURES, READINGS, STATES, module_of
from slurmsync.engine.send import SENDERS
from slurmsync.engine.session import Options, Session
from slurmsync.gate.actions import NEEDS
from slurmsync.gcp.routes import ROUTES
from slurmsync.model.action import Action
from slurmsync.model.fleet import Fleet
from tests.support.site import ROOT

SOURCE = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "slurmsync").rglob("*.py")
    if "emulator" not in path.parts
}


@cache
def imported_by(module):
    return tuple(imports_in(module))


def imports_in(module):
    for node in ast.walk(SOURCE[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCE else node.module for name in names)


def importers_of(prefix):
    return short(m for m in SOURCE if any(name.startswith(prefix) for name in imported_by(m)))


@cache
def attributes_in(module):
    nodes = ast.walk(SOURCE[module])
    return {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}


def users_of(*attributes):
    return short(m for m in SOURCE if any(each.endswith(attributes) for each in attributes_in(m)))


def short(modules):
    return {module.removeprefix("slurmsync.") for module in modules}


def outside_senders(modules):
    return {module for module in modules if not module.startswith("engine.send")}


def test_the_tables_are_complete():
    assert NEEDS.keys() == SENDERS.keys() == set(Action)


@pytest.mark.parametrize("kinds", [STATES, READINGS], ids=["states", "readings"])
def test_no_two_features_share_a_field(kinds):
    fields = [field for kind in kinds for field in kind._fields]
    assert len(fields) == len(set(fields))
    assert all(kind._fields == tuple(kind._field_defaults) for kind in kinds)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.duty)
def test_a_feature_is_given_the_types_that_it_asks_for(feature):
    """mypy cannot see these calls."""
    wanted = list(get_type_hints(module_of(feature, "rules").plan).values())
    assert wanted[:-1] == [Fleet, *feature.plans_with]
    wanted = list(get_type_hints(module_of(feature, "read").read).values())
    assert wanted[1 : 2 + len(feature.reads_with)] == [Fleet, *feature.reads_with]


def test_only_the_executor_reaches_a_sender_and_only_senders_a_writer():
    for writer in ("slurmsync.slurm.writer", "slurmsync.gcp.writer"):
        assert importers_of(writer) == {"engine.send.writers"}
    assert outside_senders(importers_of("slurmsync.engine.send")) == {"engine.executor"}
    assert importers_of("slurmsync.engine.executor") == {"engine.session"}


def test_no_feature_reaches_the_engine_or_the_state_of_all():
    reaching = importers_of(("slurmsync.engine", "slurmsync.state", "slurmsync.cli"))
    assert {m for m in reaching if m.startswith(("features", "gate", "model", "reading"))} == set()


def test_the_model_and_the_gate_know_no_feature():
    assert {
        m for m in importers_of("slurmsync.features") if m.startswith(("model", "gate"))
    } == set()


def test_features_import_each_other_one_way():
    def feature_of(module):
        return module.split(".")[2] if module.startswith("slurmsync.features.") else None

    graph = {}
    for module in filter(feature_of, SOURCE):
        others = set(map(feature_of, imported_by(module))) - {None, feature_of(module)}
        graph.setdefault(feature_of(module), set()).update(others)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 10


def test_deciding_imports_nothing_that_reads_or_writes():
    """Beyond the types of the states, which `engine/features.py` lists."""
    plans = [f"slurmsync.features.{feature.folder}.rules" for feature in FEATURES]
    reached, waiting = set(), ["slurmsync.engine.nodes.plan", *plans]
    while waiting:
        reached.add(module := waiting.pop())
        waiting += (name for name in imported_by(module) if name not in reached and name in SOURCE)
    outside = {name for module in reached for name in imported_by(module)} - SOURCE.keys()
    standard = {
        "collections",
        "collections.abc",
        "contextlib",
        "copy",
        "datetime",
        "enum",
        "fnmatch",
    }
    standard |= {"base64", "hashlib"}  # For the names of switches.
    standard |= {"shlex"}  # For the commands in cures.
    standard |= {"functools", "hostlist", "itertools", "json", "math", "re", "string", "typing"}
    assert outside <= standard


def test_no_field_is_typed_object():
    fields = (n for tree in SOURCE.values() for n in ast.walk(tree) if isinstance(n, ast.AnnAssign))
    assert [ast.unparse(n) for n in fields if ast.unparse(n.annotation) == "object"] == []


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
        *("engine.consoles", "engine.metrics", "engine.reconcile", "engine.reconfigure"),
        *("notify.outbox", "engine.public", "engine.records", "engine.run"),
        *("slurm.syntax_check", "cli.demo"),  # In temporary folders.
    }


def test_no_imports_go_in_a_circle():
    graph = {module: set(imported_by(module)) & SOURCE.keys() for module in SOURCE}
    graph["slurmsync"] = set()  # Its `main` imports the command line once it is called.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCE)
