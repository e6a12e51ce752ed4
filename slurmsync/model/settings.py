"""What an operator can set, with the defaults. docs/reference/settings.md explains each."""

import re
from collections.abc import Mapping
from enum import Enum
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, NewType

from slurmsync.model.cluster import Cluster

Seconds = NewType("Seconds", float)
Minor = NewType("Minor", int)  # Of a version of Cluster Toolkit.

Url = NewType("Url", str)  # A secret.
Recovery = Literal["restart", "recreate", "leave"]

# Slurm's, for a slurmd that registers with less than the config says.
REGISTRATION_REASONS = (
    "Low RealMemory",
    "Low socket*core*thread count",
    "Low CPUs",
    "Low TmpDisk",
    "gres/",
    "CoreSpec differ",
    "Failed to set topology",
)


# Slurm writes these as they are, or with a job's id.
_WHOLE_REASONS = (
    "Prolog/Epilog failure",
    "Duplicate jobid",
    "Job env setup error",
    "SlurmdSpoolDir is full",
    "batch job complete failure",
    "Prolog error",
    "Epilog error",
    "Kill task failed",
)
_ADDED_BY_SLURM = re.compile(r"( \((JobId|StepId)=[^()]*\))?")
ASKED_OF_SLURM = ("Reboot ASAP", "POWER_DOWN_ASAP")  # Its drains that tell of no fault.


class Cure(str, Enum):
    REPLACE = "replace"
    REBOOT = "reboot"
    REPAIR = "repair"
    REPORT = "report"


class DrainRule(NamedTuple):
    reason: str  # With * and ?.
    action: Cure
    fault: Literal["PERFORMANCE", "SDC", "XID", "unspecified"] = "unspecified"

    def matches(self, reason: str) -> bool:
        text, pattern = (" ".join(each.split()) for each in (reason, self.reason))
        return fnmatchcase(text, pattern.replace("[", "[[]"))


class Budget(NamedTuple):
    number: int
    is_percent: bool = False

    def of(self, size: int) -> int:
        return max(1, size * self.number // 100 if self.is_percent else self.number)


class NodeSettings(NamedTuple):
    """Each can be set at the top of the file, and for any nodeset."""

    orphan_grace: Seconds = Seconds(90)
    recovery: Recovery = "restart"
    repair_grace: Seconds = Seconds(300)
    rest_after: int = 3
    rest_for: Seconds = Seconds(300)
    stuck_after: Seconds = Seconds(900)
    keep_nodes_for: Seconds = Seconds(600)
    clean_up: bool = False
    clean_up_grace: Seconds = Seconds(1800)
    checks: tuple[str, ...] = ()
    check_timeout: Seconds = Seconds(1800)
    check_log_dir: str = ""
    host_repair: bool | None = None
    remove_dead_dyn_nodes: bool = False
    replace_outdated: bool = False
    replace_at_once: Budget = Budget(10, is_percent=True)
    drain_rules: tuple[DrainRule, ...] = ()
    price_per_hour: float = 0
    slurm_drain_reasons: tuple[str, ...] = (
        *REGISTRATION_REASONS,
        *_WHOLE_REASONS,
        *ASKED_OF_SLURM,
    )

    def rule_for(self, reason: str) -> DrainRule | None:
        """The site's drain rules come first. Slurm's own drains have one by default."""
        for rule in self.drain_rules:
            if rule.matches(reason):
                return rule
        if self.recovery == "leave" or reason.startswith(ASKED_OF_SLURM):
            return None
        start = self.as_slurms_reason(reason)
        return DrainRule(f"{start}*", Cure.REBOOT) if start else None

    def as_slurms_reason(self, reason: str) -> str:
        """How it starts, if it is one of Slurm's. One that somebody has added words to is not."""
        start = next(filter(reason.startswith, self.slurm_drain_reasons), "")
        rest = reason.removeprefix(start)
        is_annotated = start in _WHOLE_REASONS and not _ADDED_BY_SLURM.fullmatch(rest)
        return "" if is_annotated else start

    def repairs_hosts(self, cluster: Cluster) -> bool:
        by_default = cluster.split and cluster.release.has_host_repair
        return by_default if self.host_repair is None else self.host_repair


CLOUD_LOGGING, CLOUD_MONITORING = "cloud_logging", "cloud_monitoring"  # Beside `channels`.


class Settings(NamedTuple):
    role: Literal["", "controller", "login", "compute"] = ""
    shadow: bool = False
    toolkit_release: Minor = Minor(0)
    custom_scripts_dir: str = "/slurm/custom_scripts"
    reconfigure_deadline: Seconds = Seconds(120)
    pid_file: str = "/tmp/slurmsync.pid"
    log_file: str = ""
    state_dir: str = ".slurmsync"
    pass_deadline: Seconds = Seconds(50)
    command_timeout: Seconds = Seconds(20)
    request_timeout: Seconds = Seconds(15)
    crowded_zone: int = 500
    operation_deadline: Seconds = Seconds(900)
    brake_minimum: int = 20
    brake_percent: int = 25
    brake_window: Seconds = Seconds(600)
    brake_release: Literal["automatic", "manual"] = "automatic"
    nodes: NodeSettings = NodeSettings()  # Of the nodesets that have none of their own.
    nodesets: Mapping[str, NodeSettings] = {}
    topology: bool = True
    topology_interval: Seconds = Seconds(300)
    delete_queue_dir: str = "/var/spool/slurm/pubsub/watch_delete_vm_op"
    repairs_file: str = "../repair_operations.json"
    stale_after: Seconds = Seconds(300)
    journal_megabytes: int = 20
    metrics_file: str = ""
    cloud_monitoring: bool = True  # And Cloud Logging.
    notify_url: Url = Url("")
    notify_command: tuple[str, ...] = ()
    watch_interval: Seconds = Seconds(8)
    pass_interval: Seconds = Seconds(60)

    def of(self, nodeset: str) -> NodeSettings:
        return self.nodesets.get(nodeset, self.nodes)

    @property
    def every(self) -> list[NodeSettings]:
        return [self.nodes, *self.nodesets.values()]

    @property
    def soonest_stuck(self) -> float:
        return min(each.stuck_after for each in self.every)

    @property
    def channels(self) -> list[str]:
        return [key for key in ("notify_url", "notify_command") if getattr(self, key)]

    @property
    def has_checks(self) -> bool:
        return any(each.checks for each in self.every)
