"""A real slurmctld with thousands of nodes up, and no slurmd to keep them so."""

import shlex
import socket
import subprocess

from tests.support.isolation import wait_for

FIRST_JOB = 1_000_000
_SLURMD_PORT = 6818
_SETTINGS = {
    "FirstJobId": FIRST_JOB,
    "MessageTimeout": 30,
    "SlurmdPort": _SLURMD_PORT,
    "TreeWidth": 4,  # The deeper the tree, the longer a ping may take.
    # The tests' intervals of a second would keep a core busy at these sizes.
    "SlurmctldParameters": "cloud_reg_addrs,idle_on_node_suspend",
    "SchedulerParameters": None,
    "SlurmdParameters": "config_overrides",  # Any machine then measures up to the nodes.
}
_HARDWARE = "CPUs=32 RealMemory=128000"
_ADDRESSES_AT_ONCE = 250
_SLURMDS_AT_ONCE = 50
_FIRST_PORT = 17000

# The first call of each form repeats the real answer for one job. Later ones only read that.
_SQUEUE = """\
#!/bin/sh
saved="$0 $*"
[ -s "$saved" ] || {squeue} "$@" | awk -F {first} >"$saved" '
  {{ for (i = 0; i < {jobs}; i++) print $1 ({first} + i) $2 }}'
exec cat "$saved"
"""


def silent_slurmds():
    """A socket that leaves the controller's first ping of the nodes waiting.

    If refused, it would try them all again with a thread each, and swamp the machine.
    """
    return socket.create_server(("", _SLURMD_PORT))


def start_with_nodes_up(slurm, sizes):
    """Cloud nodes start powered down, unless the saved state has them up."""
    _configure(slurm, sizes, "IDLE")
    slurm.start_controller()
    slurm.stop_controller()
    _configure(slurm, sizes, "CLOUD")
    slurm.start_controller()


def _configure(slurm, sizes, state):
    lines = slurm.settings(**_SETTINGS)
    # As ranges, since every Slurm command parses this file.
    for network, (prefix, size) in enumerate(sizes.items(), 1):
        blocks = enumerate(_batches(range(size), _ADDRESSES_AT_ONCE))
        addresses = ",".join(f"127.{network}.{i}.[1-{len(block)}]" for i, block in blocks)
        nodes = f"{prefix}-[0-{size - 1}]"
        lines.append(f"NodeName={nodes} NodeAddr={addresses} {_HARDWARE} State={state}")
    slurm.conf.write_text("\n".join([*lines, "PartitionName=batch Nodes=ALL Default=YES", ""]))


def register(slurm, names):
    """Give these nodes a SlurmdStartTime, by running a real slurmd for each until it has one."""
    for batch in _batches(names, _SLURMDS_AT_ONCE):
        _register_at_once(slurm, batch)


def _register_at_once(slurm, names):
    # A config of their own, since each would take long to read the whole cluster's.
    conf = slurm.folder / "slurmd.conf"
    lines = slurm.settings(**_SETTINGS)
    for port, name in enumerate(names, _FIRST_PORT):
        lines.append(f"NodeName={name} NodeAddr=127.0.0.1 Port={port} {_HARDWARE}")
    conf.write_text("\n".join([*lines, ""]))
    env = slurm.env | {"SLURM_CONF": str(conf)}
    for name in names:
        argv = ["slurmd", "-D", "-N", name]
        slurm.slurmds[name] = subprocess.Popen(argv, env=env, stderr=subprocess.DEVNULL)
    nodes = ",".join(names)
    wait_for(
        lambda: "SlurmdStartTime=None" not in slurm.run("scontrol", "show", "node", nodes),
        "the slurmds to register",
    )
    slurm.kill_slurmd(nodes)


def _batches(items, size):
    return [items[first : first + size] for first in range(0, len(items), size)]


def provide_commands(slurm, folder, jobs):
    """Fill a slurm_bin_dir. Submitting 100,000 jobs would take minutes, so those are replayed."""
    (folder / "scontrol").symlink_to(slurm.bin / "scontrol")
    squeue = folder / "squeue"
    if not jobs:
        squeue.symlink_to(slurm.bin / "squeue")
        return
    slurm.run("sbatch", "--hold", "-o", "/dev/null", "--wrap", "true")
    real = shlex.quote(str(slurm.bin / "squeue"))
    squeue.write_text(_SQUEUE.format(squeue=real, jobs=jobs, first=FIRST_JOB))
    squeue.chmod(0o755)
