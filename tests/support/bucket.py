"""Puts a cluster's config into the emulated bucket, as terraform would."""

from contextlib import suppress

import yaml

from tests.support import original_files
from tests.support.catalog import stock_catalog
from tests.support.site import SAMPLES
from tests.support.sizes import hardware_of, sizes_in

_FOLDERS = {
    "partitions": "partition_configs",
    "nodeset": "nodeset_configs",
    "nodeset_tpu": "nodeset_tpu_configs",
    "nodeset_dyn": "nodeset_dyn_configs",
}
PROGRAMS = ("resume.py", "suspend.py", "resume_wrapper.sh", "suspend_wrapper.sh", "repair.py")


def publish(site, config, split=False):
    site.cloud.attributes["slurm_bucket_path"] = "gs://bucket/files"
    stock_catalog(site.cloud, config)
    main = dict(config)
    for key, folder in _FOLDERS.items() if split else ():
        for name, part in main.pop(key, {}).items():
            site.cloud.storage.put(f"files/{folder}/{name}.yaml", yaml.safe_dump(part).encode())
    site.cloud.storage.put("files/config.yaml", yaml.safe_dump(main).encode())


def publish_sample(site, layout):
    site.cloud.attributes["slurm_bucket_path"] = "gs://bucket/files"
    root = SAMPLES / "configs" / layout
    root = root / "bucket/cedar-lab-files" if layout == "split" else root
    for path in filter(lambda path: path.is_file(), root.rglob("*")):
        site.cloud.storage.put(f"files/{path.relative_to(root)}", path.read_bytes())


def renderable(site, size, slurm_conf="ClusterName={name}\ninclude cloud.conf\n", **more):
    """The site's config with all that rendering needs, and a nodeset of this size."""
    for program in PROGRAMS:
        (site.folder / program).write_text("#!/bin/sh\n")
        (site.folder / program).chmod(0o755)
    template = "https://www.googleapis.com/compute/v1/projects/p/global/instanceTemplates/c-n"
    nodeset = {"nodeset_name": "n", "node_count_dynamic_max": size, "instance_template": template}
    return site.config | {
        "nodeset": {"n": site.config["nodeset"]["n"] | nodeset},
        "partitions": {"p": {"partition_name": "p", "partition_nodeset": ["n"]}},
        "output_dir": str(site.folder / "etc"),
        "slurm_control_addr": "127.0.0.1",
        "slurm_conf_tpl": slurm_conf,
        "slurmdbd_conf_tpl": "StorageUser={db_user}\nStoragePass={db_pass}\n",
        "cgroup_conf_tpl": "# none\n",
        **more,
    }


def apply_first_config(site, size=8, config=None):
    """Leaves the files as the original writes them.

    Afterwards the model's controller reads the config at each restart, as a real one would.
    """

    def installed():
        return yaml.safe_load(site.config_path.read_text())

    def hardware_for(name):
        with suppress(yaml.YAMLError):
            return hardware_of(site.cloud, installed(), name)

    def reload():
        sizes = sizes_in((site.folder / "etc/cloud.conf").read_text())
        for name in [name for name in site.slurm.nodes if name not in sizes]:
            del site.slurm.nodes[name]
            for job in site.slurm.jobs.values():
                if name in job.nodes and job.state == "RUNNING":
                    site.slurm.end(job, "NODE_FAIL")
        site.world.define_nodes(installed())
        site.world.resize(sizes)
        return "Fatal" not in (site.folder / "etc/slurm.conf").read_text()

    publish(site, config or renderable(site, size))
    site.commands.reload = reload
    site.world.hardware_for = hardware_for
    assert site.run() == (0, "", "")
    original_files.rewrite(site, split=False)
    site.commands.history.clear()
    site.cloud.calls.clear()
    return site


def replace_the_originals_files(site):
    """With ours. The first new config after a switch does that, and restarts slurmctld for it."""
    publish(site, renderable(site, 8, enable_debug_logging=False))
    assert site.sync().status == 0
    site.commands.history.clear()


def restarts(site):
    return [argv[-1] for argv in site.commands.history if "restart" in argv]
