"""What a command of Slurm's said as it failed."""

from slurmsync.slurm.parse import decode


def complaint(stdout: bytes, stderr: bytes) -> str:
    return " ".join(decode(stderr.strip() or stdout[:300]).split())[-300:]
