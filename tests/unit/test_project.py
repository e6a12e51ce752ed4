"""Promises about the code and the docs themselves."""

import ast
import re
import sys

import pytest

from slurmsync.core.model.node import NodeStatus
from slurmsync.core.model.settings import Settings
from slurmsync.core.model.step import Action, Outcome
from slurmsync.gcp.routes import ROUTES
from slurmsync.state.metrics import METRICS
from tests.support.site import ROOT

PURE = {
    "collections",
    "contextlib",
    "copy",
    "datetime",  # For its formats; a check below bars its clock.
    "enum",
    "fnmatch",
    "functools",
    "hostlist",
    "itertools",
    "math",
    "re",
    "string",
    "typing",
}


def imports(folder):
    for path in (ROOT / "slurmsync" / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Name) and node.id in ("open", "print", "input", "__import__"):
                yield node.id
            elif isinstance(node, ast.Attribute) and ast.unparse(node).startswith("datetime."):
                yield "datetime" if node.attr == "fromtimestamp" else node.attr


@pytest.mark.parametrize(
    ("folder", "more"),
    [("core", set()), ("render", {"slurmsync.errors", "base64", "hashlib", "yaml"})],
)
def test_pure_code_imports_no_io_and_no_clock(folder, more):
    inside = ("slurmsync.core", f"slurmsync.{folder}")
    outside = {name for name in imports(folder) if not name.startswith(inside)}
    assert {name.partition(".")[0] for name in outside - more} - PURE == set()


def test_the_emulator_shares_no_parsing_or_rules():
    ours = {name for name in imports("emulator") if name.startswith("slurmsync")}
    shared = {name for name in ours if not name.startswith("slurmsync.emulator")}
    assert shared == {"slurmsync.clock", "slurmsync.host"}


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("settings.md", Settings._fields),
        ("decisions.md", [status.value for status in NodeStatus]),
        ("commands.md", [each.value for each in (*Outcome, *Action)]),
        ("runbook.md", METRICS),
        ("iam.md", [route.permission for route in ROUTES.values() if route.permission]),
        ("requests.md", [method.partition(".")[2] for method in ROUTES]),
    ],
)
def test_the_docs_name_everything(page, words):
    text = (ROOT / "docs" / page).read_text()
    assert [word for word in words if f"`{word}`" not in text] == []


def test_the_docs_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_guard_refuses_and_records_other_addresses(strays):
    # Only the audit event is raised: no socket is involved.
    with pytest.raises(PermissionError):
        sys.audit("socket.getaddrinfo", "example.invalid", 80, 0, 0, 0)
    assert strays.read_text() == "example.invalid\n"
    strays.unlink()
