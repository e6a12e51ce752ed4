"""The manual's tables agree with the code, and its links lead somewhere."""

import os
import re

import pytest
import yaml

from slurmsync import main
from slurmsync.cli.help_texts import COMMANDS
from slurmsync.config.settings import read_settings
from slurmsync.gcp.routes import ROUTES
from slurmsync.model.action import Action
from slurmsync.model.node import NodeStatus
from slurmsync.model.settings import NodeSettings, Settings
from slurmsync.model.step import Outcome
from slurmsync.notify.metrics import METRICS
from tests.manual.pages import PAGES
from tests.support.site import ROOT


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("how-it-works.md", [status.value for status in NodeStatus]),
        ("reference/output.md", [each.value for each in (*Outcome, *Action)]),
        ("reference/output.md", METRICS),
        (
            "reference/installation.md",
            [route.permission for route in ROUTES.values() if route.permission],
        ),
        ("contributing/requests.md", [method.partition(".")[2] for method in ROUTES]),
    ],
)
def test_the_docs_name_everything(page, words):
    text = PAGES[f"docs/{page}"]
    assert [word for word in words if f"`{word}`" not in text] == []


def test_the_reference_has_each_setting_with_its_default(tmp_path):
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| ([^|]+) \|( ✓)? \| ", PAGES["docs/reference/settings.md"]
    )
    keys = {*Settings._fields, *NodeSettings._fields} - {"nodes", "nodesets"}
    assert sorted(key for key, _, _ in rows) == sorted(keys)
    assert {key for key, _, by_nodeset in rows if by_nodeset} == set(NodeSettings._fields)
    written = (f"{key}: {text.strip('`')}\n" for key, text, _ in rows if text[0] == "`")
    (tmp_path / "s.yaml").write_text("".join(written))
    assert read_settings(tmp_path / "s.yaml", required=True) == Settings()


def test_the_manuals_examples_are_valid_settings(tmp_path):
    blocks = (
        each for text in PAGES.values() for each in re.findall(r"(?s)```yaml\n(.*?)```", text)
    )
    of_other_programs = {"all", "vars", "modules"}  # Inventories and blueprints.
    examples = [each for each in blocks if of_other_programs.isdisjoint(yaml.safe_load(each))]
    assert len(examples) >= 4
    for example in examples:
        (tmp_path / "s.yaml").write_text(example)
        assert read_settings(tmp_path / "s.yaml", required=True) != Settings()


@pytest.mark.parametrize("command", ["", *(name for group in COMMANDS.values() for name in group)])
def test_the_reference_has_each_command_with_its_flags(command, capsys):
    def flags(*words):
        main([*words, "--help"])
        return set(re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", capsys.readouterr().out))

    page = PAGES["docs/reference/commands.md"]
    if command:
        heads = (row.partition("` | ")[0] for row in page.splitlines() if row.startswith("| `"))
        usage = next(
            part for head in heads for part in head.split("`") if part.split()[:1] == [command]
        )
        assert set(re.findall(r"--[a-z-]+", usage)) == flags(command) - flags("status")
    else:
        assert [flag for flag in flags() - {"--help", "--version"} if f"`{flag}" not in page] == []


def test_the_docs_links_lead_somewhere():
    for page, text in PAGES.items():
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
            target = os.path.normpath(os.path.join(page, "..", link)) if link else page
            headings = re.findall(r"(?m)^#+ (.*)", (ROOT / target).read_text())
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), (page, link, anchor)
