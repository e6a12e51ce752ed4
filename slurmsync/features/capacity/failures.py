"""Reads from a node's state and reason why its boot has failed."""

import re

from slurmsync.model.boot import BootFailure
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node
from slurmsync.model.reason import Why
from slurmsync.model.settings import REGISTRATION_REASONS

# Slurm's reasons for draining a node as a job starts or ends there.
_JOB_FAULTS = (
    "Prolog error",
    "Epilog error",
    "Prolog/Epilog failure",
    "Job env setup error",
    "SlurmdSpoolDir is full",
    "batch job complete failure",
    "Kill task failed",
)
_CLEARED = "Force clear booting state"  # The resume program's, in a stockout or at a quota.
# The resume program passes on Google's sentence, often with no code. The first match wins.
_BY_WORDS = {
    BootFailure.PERMISSION: re.compile(r"(?i)permission|ACCESS_DENIED|grant you the \S+ role"),
    BootFailure.IMAGE: re.compile(r"(?i)\bimages?\b|sourceImage"),
    BootFailure.INVALID: re.compile(r"(?i)was not found|invalid value for field|constraints/"),
}


def failure_of(node: Node, machine: Machine | None, is_exclusive: bool) -> BootFailure:
    """As far as the node shows it by itself."""
    if node.has(Flag.INVALID_REG) and node.is_drained:
        return BootFailure.REJECTED
    if not (node.has(Flag.POWERING_UP) or node.is_off):
        return BootFailure.NONE
    if node.has_timed_out:
        return BootFailure.TIMED_OUT
    if node.is_off and node.reason.text == _CLEARED:
        return BootFailure.NO_VM
    if is_exclusive and (fault := _fault_left_behind(node)):
        return fault
    return _sharpened(BootFailure(_refusal_of(node, machine)), node)


def _fault_left_behind(node: Node) -> BootFailure:
    """With PowerDownOnIdle, Slurm powers a drained node down at once. Only the reason is left."""
    is_of_its_last_vm = node.reason_time >= (node.slurmd_started or 0)
    if not (node.is_off and is_of_its_last_vm):
        return BootFailure.NONE
    if node.reason.text.startswith(_JOB_FAULTS):
        return BootFailure.JOB_FAULT
    if node.reason.text.startswith(REGISTRATION_REASONS):
        return BootFailure.REJECTED
    return BootFailure.NONE


def _refusal_of(node: Node, machine: Machine | None) -> str:
    if node.has(Flag.POWERING_DOWN) and node.reason.why is Why.REFUSED and not node.reason.then:
        return node.reason.refusal  # Newer resume programs power the node down at once.
    return node.refusal if machine is None or node.reason.refusal else ""


def _sharpened(failure: BootFailure, node: Node) -> BootFailure:
    if failure is not BootFailure.REFUSED_BY_GOOGLE:
        return failure
    matches = (kind for kind, words in _BY_WORDS.items() if words.search(node.reason.text))
    return next(matches, failure)
