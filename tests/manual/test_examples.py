"""Each example in the manual is what its command prints. UPDATE_MANUAL=1 rewrites them."""

import os
import subprocess
import sys
import time
from functools import cache

import pytest

from tests.manual import stories
from tests.manual.examples import EXAMPLE, rewritten
from tests.manual.pages import PAGES
from tests.support.site import ROOT

pytestmark = pytest.mark.slow

TUTORIAL = "docs/tutorial.md"


@pytest.fixture(autouse=True)
def terminal():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        patch.setenv("TZ", "UTC")
        patch.setenv("SUDO_USER", "operator")
        time.tzset()
        yield
    time.tzset()


def assert_is_current(page, before_each_example, output_of):
    text = (ROOT / page).read_text()
    current = rewritten(text, before_each_example, output_of)
    if os.environ.get("UPDATE_MANUAL"):
        (ROOT / page).write_text(current)
    assert (ROOT / page).read_text() == current


@pytest.mark.parametrize("page", stories.STORIES)
def test_a_guides_examples_follow_its_story(page, make_site):
    site = make_site(stories.CONFIG)
    stories.bring_up(site)
    story = stories.STORIES[page](site)

    def output_of(words):
        assert words[:2] == ["sudo", "slurmsync"]
        result = site.run(*words[2:])
        assert result.status == 0, result.err
        return result.out + result.err

    assert_is_current(page, story.__next__, output_of)
    assert list(story) == []


def test_the_tutorial_shows_what_the_demo_prints():
    @cache
    def demo(*words):
        argv = [sys.executable, "-m", "slurmsync", "demo", *words]
        return subprocess.check_output(argv, text=True, stderr=subprocess.STDOUT)

    def output_of(words):
        assert words[0] == "scripts/demo"
        return demo(*words[1:])

    assert_is_current(TUTORIAL, lambda: None, output_of)


def test_no_other_page_has_an_example():
    with_examples = {name for name, text in PAGES.items() if EXAMPLE.search(text)}
    assert with_examples == {*stories.STORIES, TUTORIAL}
