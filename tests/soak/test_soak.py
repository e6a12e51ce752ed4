"""A slice of the fault simulation, and proof that it notices when a safety rule is gone."""

import re
import subprocess
import sys

import pytest

from slurmsync.engine.decide import decide
from slurmsync.engine.features import FEATURES
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.records import read_record
from slurmsync.engine.second_look import SecondLook
from slurmsync.engine.send import nodes
from slurmsync.errors import Failure
from slurmsync.features.health.left_out import LeftOutRule
from slurmsync.features.health.remedies import plan
from slurmsync.features.health.remedies.rules import RemediesRule
from slurmsync.features.jobs.runs import Lookout
from slurmsync.features.nodes.drains import DrainsRule
from slurmsync.features.reconfigure import stakes
from slurmsync.features.replace import rules as roll_rules
from slurmsync.gate import guards
from slurmsync.model import reason
from slurmsync.model.action import Action, Topic
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import Hold
from slurmsync.model.node import Flag, Node
from slurmsync.model.step import Step
from slurmsync.slurm import exclusions, parse
from slurmsync.slurm.commands import Slurm
from slurmsync.state import lines
from tests.soak import events
from tests.soak.run import simulate
from tests.support.site import ROOT


def first_violation(harm, *focus):
    """With a few kinds of event only, a short storm is enough."""
    for seed in range(2, 12):
        if re.search(harm, (record := simulate(seed, 25 if focus else 80, focus)).violation):
            return record
    pytest.fail("the soak found no such violation")


def test_a_slice_does_no_harm_and_converges():
    argv = [sys.executable, "-m", "tests.soak", "--seed", "1", "--runs", "2"]
    result = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.fullmatch(r"[0-9]+,[0-9]{3} faults, 0 violations", result.stdout.splitlines()[-1])


def test_a_seed_always_gives_the_same_trace():
    first, again, other = (simulate(seed, stormy_passes=15).trace for seed in (4, 4, 5))
    assert first == again != other


def test_each_pass_of_a_slice_replays_from_its_record_to_the_same_decision(monkeypatch, tmp_path):
    def without_secrets(memory):
        """A record leaves these tables out, or blanks them."""
        untold = ("config_failures", "notices", "findings", "heartbeat")
        return {name: table for name, table in memory.fields.items() if name not in untold}

    def run(reconciliation, features=FEATURES, real=Reconciliation.run):
        real(reconciliation, features)
        reconciliation.write_record(path := tmp_path / "pass.json")
        replayed, after = decide(read_record(path).known)
        made, known = reconciliation.decision, reconciliation.known
        same_state = without_secrets(after.memory) == without_secrets(known.memory)
        same_steps = replayed._replace(states=()) == made._replace(states=())
        compared.append((same_state and same_steps, len(made.steps)))
        return reconciliation

    compared = []
    monkeypatch.setattr(Reconciliation, "run", run)
    assert simulate(6, stormy_passes=120).violation == ""
    assert all(same for same, _ in compared)
    assert len(compared) > 100 and sum(steps for _, steps in compared) > 300


def test_a_failure_shows_its_seed_and_what_led_to_it(monkeypatch):
    claim_everything(monkeypatch)
    record = first_violation("something foreign")
    headline, *trace = record.failure(10).strip().splitlines()
    assert headline == f"seed {record.seed}: {record.violation}"
    assert len(trace) <= 11
    assert "write: " in trace[-1]


def take_failed_reads_as_empty(monkeypatch):
    def job_states(slurm, read=Slurm.job_states):
        try:
            return read(slurm)
        except Failure:
            return {}

    monkeypatch.setattr(Slurm, "job_states", job_states)


def look_only_once(monkeypatch):
    """Except before a delete, whose harm would always come first."""

    def confirm(look, steps, real=SecondLook.confirm):
        return real(look, steps) if steps and steps[0].action is Action.DELETE else list(steps)

    monkeypatch.setattr(SecondLook, "confirm", confirm)


def delete_at_first_sight(monkeypatch):
    monkeypatch.setattr(SecondLook, "confirm", lambda look, steps: list(steps))


def give_orphans_no_grace(monkeypatch):
    def wait(step, *why, wait=Step.wait):
        return step if step.topic is Topic.ORPHAN else wait(step, *why)

    monkeypatch.setattr(Step, "wait", wait)


def ignore_people(monkeypatch):
    monkeypatch.setattr(Fleet, "drained_by_person", lambda fleet, node: False)


def claim_everything(monkeypatch):
    monkeypatch.setattr(Fleet, "_why_not_managed", lambda fleet, name: "")


def journal_no_intent(monkeypatch):
    monkeypatch.setattr(lines, "of_intent", lambda *_, **more: [])


def trust_this_hosts_clock(monkeypatch):
    monkeypatch.setattr(Hold, "has_ended", lambda hold, now, _: hold.until <= now)


def resume_nodes_that_are_off(monkeypatch):
    def state(text, parse=parse._state):
        base, flags = parse(text)
        return base, flags - {"NOT_RESPONDING"} if "POWERED_DOWN" in flags else flags

    monkeypatch.setattr(nodes, "_command", lambda step: (step.action.value, step.reason))
    monkeypatch.setattr(parse, "_state", state)


def keep_holds_out_of_the_files(monkeypatch):
    monkeypatch.setattr(exclusions, "with_added", lambda text, added: text)


def drain_booting_nodes(monkeypatch):
    others = [each for each in guards.GUARDS if each is not guards._booting_job]
    monkeypatch.setattr(guards, "GUARDS", others)


def report_only_leaks(monkeypatch):
    monkeypatch.setattr(LeftOutRule, "candidates", lambda rule: [])


def read_a_reason_as_a_whole(monkeypatch):
    whole = reason.parse_reason.__wrapped__
    monkeypatch.setattr(reason, "_TAIL", re.compile("(?!)"))
    monkeypatch.setattr(parse, "parse_reason", whole)
    monkeypatch.setattr(parse, "_reason", parse._reason.__wrapped__)
    monkeypatch.setattr("slurmsync.engine.send.nodes.parse_reason", whole)


def send_jobs_to_taken_names(monkeypatch):
    monkeypatch.setattr(DrainsRule, "_name_is_taken", lambda *_: False)


def believe_any_power_up(monkeypatch):
    booting = property(lambda node: node.has(Flag.POWER_UP, Flag.POWERING_UP))
    monkeypatch.setattr(Node, "is_booting", booting)


def replace_under_jobs(monkeypatch):
    others = [each for each in guards.GUARDS if each is not guards._running_job]
    monkeypatch.setattr(guards, "GUARDS", others)

    def take_out(node, row, real=roll_rules._take_out):
        return real(node, row._replace(parked=False))

    monkeypatch.setattr(roll_rules, "_take_out", take_out)


def overlook_new_sizes(monkeypatch):
    def between(before, after, real=stakes.between):
        return real(before, after)._replace(resized=frozenset())

    monkeypatch.setattr(stakes, "between", between)


def reset_under_jobs(monkeypatch):
    replace_under_jobs(monkeypatch)
    monkeypatch.setattr(plan._Planner, "_obstacle", lambda *_: None)
    monkeypatch.setattr(
        RemediesRule,
        "_begin",
        lambda rule, name, _, watch: rule._request(name, Action.RESET, watch),
    )


def claim_without_its_flags(monkeypatch):
    def run(slurm, *words, real=Slurm._run, **env):
        brief = (re.sub("^duration=10$", "duration=1", word) for word in words)
        return real(slurm, *(word.replace(",flex,no_hold_jobs_after", "") for word in brief), **env)

    def reservations(slurm, real=Slurm.reservations):
        """A claim is known by that flag."""
        return {key: r._replace(flags=r.flags | {"FLEX"}) for key, r in real(slurm).items()}

    monkeypatch.setattr(Slurm, "reservations", reservations)
    monkeypatch.setattr(Slurm, "_run", run)
    monkeypatch.setattr("slurmsync.features.jobs.claims.why_it_ends", lambda *_: "")


def requeue_on_any_reboot(monkeypatch):
    def hit(*facts, real=Lookout._reboot_under):
        return (found := real(*facts)) and found._replace(is_confirmed=True)

    monkeypatch.setattr(Lookout, "_reboot_under", hit)


def hide_static_nodes(monkeypatch):
    monkeypatch.setattr("slurmsync.cli.status.static_nodes_out", lambda *_: [])


NO_JOB, WRONG = "takes no job, and no finding names it", "not right after"


@pytest.mark.parametrize(
    ("switch_off", "focus", "harm"),
    [
        (take_failed_reads_as_empty, "", "a live job's policy is deleted"),
        (delete_at_first_sight, "", "something foreign"),
        (look_only_once, "", "healthy VM|live node|is overridden"),
        (give_orphans_no_grace, "", "an orphan is deleted within its grace"),
        (ignore_people, "", "a person's drain|a person drained"),
        (claim_everything, "", "something foreign"),
        (journal_no_intent, "", "is not in the journal"),
        (trust_this_hosts_clock, "person_holds clock_jumps", "a hold is overridden|left to power"),
        (resume_nodes_that_are_off, "job_arrives stockout", NO_JOB),
        (keep_holds_out_of_the_files, "person_holds person_reloads", "a reload leaves a held"),
        (drain_booting_nodes, "job_arrives person_holds", "a drain ends the job"),
        (replace_under_jobs, "job_arrives person_replaces", "healthy VM is powered down"),
        (reset_under_jobs, "job_arrives slurm_drains", "a VM with a live job is reset"),
        (claim_without_its_flags, "job_arrives vms_vanish stockout", "killed or held"),
        (requeue_on_any_reboot, "job_arrives host_error_is_over_at_once", "whose script lives"),
        (hide_static_nodes, "nodes_hang", "a static node is out"),
        (overlook_new_sizes, "job_arrives machine_type_changes", "a restart ends a job"),
        (report_only_leaks, "person_closes", NO_JOB),
        (read_a_reason_as_a_whole, "person_asks_for_repair slurmd_dies job_arrives", WRONG),
        (send_jobs_to_taken_names, "stray_vm person_stops", f"{NO_JOB}|{WRONG}"),
        (
            believe_any_power_up,
            "power_up_is_left_over vms_vanish",
            "DOWN|takes no job|not right after",
        ),
    ],
)
def test_without_a_safety_rule_there_is_a_violation(monkeypatch, switch_off, focus, harm):
    switch_off(monkeypatch)
    assert first_violation(harm, *(getattr(events, name) for name in focus.split())).suspects
