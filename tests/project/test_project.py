"""Promises about the code and the docs themselves."""

import ast
import re
import sys

import pytest

from slurmsync import main
from slurmsync.cli.help_texts import COMMANDS
from slurmsync.config.settings import read_settings
from slurmsync.gcp.routes import ROUTES
from slurmsync.model.action import Action
from slurmsync.model.node import NodeStatus
from slurmsync.model.settings import NodeSettings, Settings
from slurmsync.model.step import Outcome
from slurmsync.notify.metrics import METRICS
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


@pytest.mark.parametrize(
    ("page", "words"),
    [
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


def test_the_reference_has_each_setting_with_its_default(tmp_path):
    page = (ROOT / "docs/settings.md").read_text().partition("## The cluster's config")[0]
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| ([^|]+) \|", page))
    assert rows.keys() == {*Settings._fields, *NodeSettings._fields} - {"nodes", "nodesets"}
    about_nodes = page.partition("## About nodes")[2].partition("\n## ")[0]
    assert set(re.findall(r"(?m)^\| `(\w+)`", about_nodes)) == set(NodeSettings._fields)
    written = (f"{key}: {text.strip('`')}\n" for key, text in rows.items() if text[0] == "`")
    (tmp_path / "s.yaml").write_text("".join(written))
    assert read_settings(tmp_path / "s.yaml", required=True) == Settings()


def test_the_manuals_examples_are_valid_settings(tmp_path):
    pages = (ROOT / "docs" / f"{name}.md" for name in ("settings", "healing", "toolkit"))
    for page in pages:
        (tmp_path / "s.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", page.read_text())[1])
        assert read_settings(tmp_path / "s.yaml", required=True) != Settings()


@pytest.mark.parametrize("command", ["", *(name for group in COMMANDS.values() for name in group)])
def test_the_reference_has_each_command_with_its_flags(command, capsys):
    def flags(*words):
        main([*words, "--help"])
        return set(re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", capsys.readouterr().out))

    page = (ROOT / "docs/commands.md").read_text()
    if command:
        heads = (row.partition("` | ")[0] for row in page.splitlines() if row.startswith("| `"))
        usage = next(
            part for head in heads for part in head.split("`") if part.split()[:1] == [command]
        )
        assert set(re.findall(r"--[a-z-]+", usage)) == flags(command) - flags("status")
    else:
        assert [flag for flag in flags() - {"--help", "--version"} if f"`{flag}" not in page] == []


def test_the_docs_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            headings = re.findall(
                r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text()
            )
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), (page.name, target, anchor)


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
