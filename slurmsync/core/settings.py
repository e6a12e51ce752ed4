"""What an operator can set, with the defaults. docs/settings.md explains each."""

from typing import Literal, NamedTuple, NewType

Seconds = NewType("Seconds", float)


class Settings(NamedTuple):
    role: Literal["", "controller", "login", "compute"] = ""
    shadow: bool = False
    custom_scripts_dir: str = "/slurm/custom_scripts"
    reconfigure_deadline: Seconds = Seconds(120)
    pid_file: str = "/tmp/slurmsync.pid"
    log_file: str = ""
    state_dir: str = ".slurmsync"
    pass_deadline: Seconds = Seconds(50)
    command_timeout: Seconds = Seconds(20)
    request_timeout: Seconds = Seconds(15)
    orphan_grace: Seconds = Seconds(90)
    operation_deadline: Seconds = Seconds(900)
    brake_minimum: int = 20
    brake_percent: int = 25
    brake_window: Seconds = Seconds(600)
    slurm_drain_reasons: tuple[str, ...] = (
        "Low RealMemory",
        "Low socket*core*thread count",
        "Low CPUs",
        "Low TmpDisk",
        "gres/gpu count",
        "Prolog error",
        "Epilog error",
        "Kill task failed",
        "POWER_DOWN_ASAP",
    )
