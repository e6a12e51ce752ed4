"""Promises about the code itself."""

import ast
import re
import sys

import pytest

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
    [
        ("model", set()),
        ("gate", set()),
        ("features/reconfigure/render", {"slurmsync.errors", "base64", "hashlib", "yaml"}),
    ],
)
def test_pure_code_imports_no_io_and_no_clock(folder, more):
    inside = ("slurmsync.model", f"slurmsync.{folder.replace('/', '.')}", *more)
    outside = {name for name in imports(folder) if not name.startswith(inside)}
    assert {name.partition(".")[0] for name in outside - more} - PURE == set()


def test_the_emulator_shares_no_parsing_or_rules():
    ours = {name for name in imports("emulator") if name.startswith("slurmsync")}
    shared = {name for name in ours if not name.startswith("slurmsync.emulator")}
    assert shared == {"slurmsync.clock", "slurmsync.host"}


def test_no_message_points_to_a_file_that_only_the_checkout_has():
    not_installed = re.compile(r"(?<![\w/])(docs|ansible|terraform|scripts|tests)/\w|\.md\b|README")
    found = []
    for path in (ROOT / "slurmsync").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        constants = (each for each in nodes if isinstance(each, ast.Constant))
        texts = (str(each.value) for each in constants if each not in docstrings)
        found += filter(not_installed.search, texts)
    assert found == []


def test_a_script_that_runs_the_tests_code_installs_what_that_imports():
    texts = {path.name: path.read_text() for path in (ROOT / "scripts").iterdir()}
    users = {name: text for name, text in texts.items() if "python -m tests." in text}
    assert users
    assert [name for name, text in users.items() if "set_up_python test\n" not in text] == []


def test_the_guard_refuses_and_records_other_addresses(strays):
    # Only the audit event is raised: no socket is involved.
    with pytest.raises(PermissionError):
        sys.audit("socket.getaddrinfo", "example.invalid", 80, 0, 0, 0)
    assert strays.read_text() == "example.invalid\n"
    strays.unlink()


def test_every_python_gets_the_same_pins():
    """pip judges a marker by the Python that runs it, so a bundle for another would be wrong."""
    assert ";" not in (ROOT / "constraints.txt").read_text()
