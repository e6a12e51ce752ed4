"""A finding's text gets its names, and its id does not depend on that text."""

import pytest

from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.timers import Past
from slurmsync.model.words import sentences
from slurmsync.notify.commands import with_names
from slurmsync.notify.findings import Turn, cause_of, follow
from slurmsync.notify.state import FindingsState


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("The node is out", ["c-n-3"], "Node c-n-3 is out"),
        ("The node is out", ["c-n-3", "c-n-4"], "Each of 2 nodes (c-n-[3-4]) is out"),
        ("The VM is stopped", ["c-n-3"], "VM c-n-3 is stopped"),
        ("The job died", ["7", "8"], "Each of 2 jobs (7, 8) died"),
        ("The nodeset is full", ["c-n-3"], "The nodeset is full. Affected: c-n-3"),
        ("Run `slurmsync retry NODES`", [], "Run `slurmsync retry --all`"),
    ],
)
def test_a_text_gets_its_names(text, names, expected):
    assert with_names(text, names) == expected


def test_a_name_that_opens_a_sentence_keeps_its_case():
    told = sentences("its VM runs", "", "slurmd is dead", "c-n-3 is next")
    assert told == "Its VM runs. slurmd is dead. c-n-3 is next"


def turns_after(before, after):
    rows, _ = follow(FindingsState(), [(None, before)], (), Past(0))
    return [each.turn for each in follow(FindingsState(rows), [(None, after)], (), Past(60))[1]]


def test_new_words_are_no_news_but_a_new_cause_is():
    old = Finding(FindingKind.OUT, "out: it hangs")
    assert turns_after(old, old._replace(text="The node hangs", cause=old.text)) == []
    first = Finding(FindingKind.OUT, "The node is out", subject="out", cause="out: it hangs")
    assert turns_after(first, first._replace(cause="out: it stopped")) == [Turn.WORSEN]


def test_nodes_that_fare_differently_are_not_said_to_fare_alike():
    met = [
        (None, Finding(FindingKind.OUT, text, (name,), subject="hung"))
        for name, text in {"c-n-0": "The node is reset", "c-n-1": "The node waits"}.items()
    ]
    (row,) = follow(FindingsState(), met, (), Past(0))[0].values()
    cases = "(1) The node is reset. (2) The node waits"
    assert cause_of(row) == f"One of these applies to each of c-n-[0-1]. {cases}"
