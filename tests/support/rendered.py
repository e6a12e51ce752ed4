"""A real controller that runs on the files which slurmsync renders, and that it can restart."""

from tests.support import original_files
from tests.support.bucket import publish, renderable

# There is no systemd here, so this stands in for its unit.
SYSTEMCTL = """#!/bin/bash
pid=$(cat "$0.pid" 2>/dev/null)
runs() { grep -qs '^State:.[^Z]' "/proc/${pid:-0}/status"; }
if [ "$1" = show ]; then
  runs || pid=0
  exec echo "MainPID=$pid"
fi
echo "$@" >>"$0.log"
runs && kill "$pid"
while runs; do sleep 0.05; done
slurmctld -D >>"$0.out" 2>&1 &
echo $! >"$0.pid"
"""


def prepare(site):
    slurm, site.programs = site.slurm, site.folder / "bin"
    site.programs.mkdir()
    for name, text in (("systemctl", SYSTEMCTL), ("wall", '#!/bin/sh\necho "$1" >>"$0.log"\n')):
        (site.programs / name).write_text(text)
        (site.programs / name).chmod(0o755)
    (site.folder / "etc").mkdir()
    slurm.conf = slurm.conf.rename(site.folder / "etc/slurm.conf")
    slurm.without_cgroups(slurm.conf.parent)
    slurm.env["SLURM_CONF"] = str(slurm.conf)
    site.env |= {"PATH": f"{site.programs}:{slurm.path}", "SLURM_CONF": str(slurm.conf)}
    return site


def config_for(
    site, size, *more, static=0, suspend_time=300, dyn=False, image="", node=(), **terms
):
    """With these lines in slurm.conf. `node` amends node_conf, where None removes a key."""
    lines = [*site.slurm.settings(), *more, "include cloud.conf", ""]
    parameters = {"no_comma_params": True, "scheduler_parameters": "batch_sched_delay=0"}
    config = renderable(site, size, "\n".join(lines), cloud_parameters=parameters)
    config["slurm_control_host"] = "localhost"
    conf = {"CPUs": 1, "CoresPerSocket": 1, "RealMemory": 1} | dict(node)
    conf = {key: value for key, value in conf.items() if value is not None}
    conf |= {"NodeAddr": "127.0.0.1", "Port": f"[17000-{16999 + size + static}]"}
    config["nodeset"]["n"] |= {"node_conf": conf, "node_count_static": static}
    config["nodeset"]["n"]["instance_template"] += image
    terms |= {"Default": "YES", "DefMemPerCPU": 1, "SuspendTime": suspend_time}
    config["partitions"]["p"]["partition_conf"] = terms
    if dyn:
        config["nodeset_dyn"] = {"guest": {"nodeset_name": "guest", "nodeset_feature": "guest"}}
        guests = {"partition_name": "g", "partition_nodeset_dyn": ["guest"]}
        config["partitions"]["g"] = guests | {"partition_conf": {"DefMemPerCPU": 1}}
    return config


def change(site, size, *more, split=False, **options):
    """Publish such a config, and run a pass.

    The first config sets the cluster up, so it leaves the files as the original writes them.
    """
    is_first = not (site.folder / "etc/cloud.conf").exists()
    config = config_for(site, size, *more, **options)
    publish(
        site, config | {"cgroup_conf_tpl": "CgroupPlugin=disabled\n"} if split else config, split
    )
    result = site.sync()
    if is_first and result.status == 0:
        original_files.rewrite(site, split)
        if split:  # Only there do the switches get other names.
            site.slurm.reload()
    return result


def boot(site, name, **options):
    vm = site.add_vm(name, **options)
    site.slurm.boot(name)
    return vm
