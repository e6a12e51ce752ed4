"""From a machine's hardware to the size that Slurm expects of its node."""

import re
from typing import NamedTuple

from slurmsync.features.reconfigure.render.spec import Conf

KEYS = (
    "RealMemory",
    "Boards",
    "SocketsPerBoard",
    "CoresPerSocket",
    "ThreadsPerCore",
    "CPUs",
    "Gres",
)
# In lower case: those, and what else node_conf can set that a VM must measure up to.
ALL_KEYS = frozenset({*map(str.lower, KEYS), "sockets", "procs", "tmpdisk"})
_NO_SMT = {"t2a", "t2d", "h3"}
_SPLIT_NO_SMT = _NO_SMT | {"c4a", "h4d"}
# For each family, the vCPU counts above which the number of sockets doubles.
_SOCKETS = {"h3": [0], "a3": [0], "c2d": [56]}
_SOCKETS_42 = _SOCKETS | {"c2": [30], "c3": [88], "c3d": [180], "c4": [96]}
_SOCKETS_47 = _SOCKETS_42 | {"h4d": [0], "c4d": [192]}
_SOCKETS_92 = _SOCKETS_47 | {
    "c3": [44, 88],
    "c4": [48, 96],
    "n1": [64],
    "n2": [31],
    "n2d": [64],
    "n2d-highmem": [23],
}
_SOCKETS_FROM = {0: _SOCKETS, 42: _SOCKETS_42, 47: _SOCKETS_47, 92: _SOCKETS_92}  # By release.
_GPU_GRES = re.compile(r"(?:^|,)gpu:(?:([\w.-]+):)?([0-9]{1,4})(?:,|$)")


class Gpus(NamedTuple):
    number: int = 0
    model: str = ""


class Hardware(NamedTuple):
    """An instance template with its machine type. What the template leaves unset is 0."""

    machine_type: str
    vcpus: int
    memory_mb: int
    threads_per_core: int = 0
    visible_cores: int = 0
    gpus: Gpus = Gpus()

    @property
    def summary(self) -> str:
        """One word, which changes with anything that the size depends on."""
        parts = self.machine_type, self.threads_per_core or 2, self.visible_cores, self.gpus.number
        return "/".join(map(str, parts))


class Size(NamedTuple):
    """Before node_conf has its say."""

    conf: Conf
    gpu_model: str = ""
    machine: str = ""  # The summary of the hardware that it is right for.
    overridden: frozenset[str] = frozenset()  # Those of ALL_KEYS that node_conf sets.

    @property
    def gpus(self) -> Gpus:
        """As the node's Gres gives them, so that the GRES file cannot disagree with it."""
        match = _GPU_GRES.search(self.conf["Gres"])
        return Gpus(int(match[2]), match[1] or self.gpu_model) if match else Gpus()


def size_of(hardware: Hardware, minor: int) -> Size:
    """By the rules of that release of Cluster Toolkit, which is 0 for the single-file layout."""
    split = minor > 0
    cpus, threads = _cpus_and_threads(hardware, split)
    if minor < 92:
        threads = 1  # These releases show Slurm each hyperthread as a core.
    sockets = _sockets(hardware, minor)
    gpus = hardware.gpus if not split or "nvidia" in hardware.gpus.model else Gpus()
    numbers = {
        # Less what the kernel takes: slurmd drains a node that has less than is promised.
        "RealMemory": hardware.memory_mb - 400 - 30 * (hardware.memory_mb // 1024),
        "Boards": 1,
        "SocketsPerBoard": sockets,
        "CoresPerSocket": cpus // threads // sockets,
        "ThreadsPerCore": threads,
        "CPUs": cpus,
    }
    conf = {key: str(max(1, number)) for key, number in numbers.items()}
    conf["Gres"] = f"gpu:{gpus.number}" if gpus.number else ""
    return Size(conf, gpus.model, hardware.summary)


def _cpus_and_threads(hardware: Hardware, split: bool) -> tuple[int, int]:
    """The CPUs that the guest sees, and its threads per core."""
    family = hardware.machine_type.partition("-")[0]
    families_without_smt = _SPLIT_NO_SMT if split else _NO_SMT
    has_smt = hardware.vcpus > 1 and family not in families_without_smt
    threads = (hardware.threads_per_core or 2) if has_smt else 1
    if split and hardware.visible_cores:
        return hardware.visible_cores * threads, threads
    smt_is_turned_off = has_smt and threads == 1
    cpus = hardware.vcpus // 2 if smt_is_turned_off else hardware.vcpus
    return cpus, threads


def _sockets(hardware: Hardware, minor: int) -> int:
    table = _SOCKETS_FROM[max(first for first in _SOCKETS_FROM if first <= minor)]
    words = hardware.machine_type.split("-")
    steps = table.get("-".join(words[:2])) or table.get(words[0], [])
    return 1 << sum(hardware.vcpus > step for step in steps)
