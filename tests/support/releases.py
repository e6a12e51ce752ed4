"""The cases of samples/config-changes, on a host that a release of Cluster Toolkit set up."""

import shutil

import yaml

from slurmsync.config import layouts
from slurmsync.features.reconfigure.render import syntax
from slurmsync.model.hostlists import expand
from tests.support.site import SAMPLES

CASES = SAMPLES / "config-changes"
RELEASES = sorted(path.name for path in (CASES / "installed").iterdir())
_LIKE = {"nodeset_configs": "oak", "partition_configs": "wood"}


def case(name):
    return yaml.safe_load(next(CASES.glob(f"{name}*.yaml")).read_text())


def objects(*layers):
    """base.yaml, with each layer laid over it."""
    bucket = base = case("base")
    for name, fields in (pair for layer in layers for pair in (layer or {}).items()):
        folder = name.partition("/")[0]
        like = base.get(f"{folder}/{_LIKE.get(folder)}.yaml", {}) | {"partition_conf": {}}
        bucket = bucket | {name: fields == "DELETE" or bucket.get(name, like) | fields}
    return {name: fields for name, fields in bucket.items() if fields is not True}


def joined(bucket):
    parts = {name: yaml.safe_dump(bucket[name]).encode() for name in layouts.parts_among(bucket)}
    return layouts.fill_defaults(layouts.join(bucket["config.yaml"], parts, ""), True, "")


def apply(site, bucket, **main):
    """As terraform does, which also deletes the templates that are no longer named."""
    cloud, here = site.cloud, {"output_dir": str(site.folder / "etc"), **main}
    here["slurm_log_dir"] = str(site.log_path.parent)
    bucket = bucket | {"config.yaml": bucket["config.yaml"] | here}
    cloud.attributes["slurm_bucket_path"] = "gs://bucket/files"
    cloud.storage.objects.clear()
    for name, fields in bucket.items():
        cloud.storage.put(f"files/{name}", yaml.safe_dump(fields).encode())
    links = filter(None, (fields.get("instance_template") for fields in bucket.values()))
    machine = {"machineType": "n2-standard-8", "advancedMachineFeatures": {"threadsPerCore": 1}}
    cloud.catalog.templates = {link.rpartition("/")[2]: machine for link in links}
    cloud.catalog.machine_types["n2-standard-8"] = {"guestCpus": 8, "memoryMb": 32768}
    cloud.catalog.tpu_topologies["v4-16"] = "2x2x2"
    return joined(bucket)


def install(site, release, bucket, **main):
    """Its scripts, its files for base.yaml, and this config as the local one."""
    scripts = ["resume.py", "suspend.py"]
    scripts += ["resume_wrapper.sh", "suspend_wrapper.sh"] if release >= "v1.75" else []
    for name in scripts + (["repair.py"] if release == "v1.95" else []):
        (site.folder / name).write_text("#!/bin/sh\n")
        (site.folder / name).chmod(0o755)
    etc = shutil.copytree(CASES / "installed" / release, site.folder / "etc", dirs_exist_ok=True)
    conf = etc / "cloud.conf"
    conf.write_text(conf.read_text().replace("/slurm/scripts", str(site.folder)) + "\n")
    (topology,) = etc.glob("cloud_topology.*")
    (etc / topology.name.removeprefix("cloud_")).symlink_to(topology.name)
    site.config = apply(site, bucket, **main)
    site.configure()
    (site.folder / ".config.hash").write_text("of an earlier config")


def settings(site):
    """What cloud.conf says, whatever its order."""
    lines = syntax.parse((site.folder / "etc/cloud.conf").read_text())
    return {frozenset(pairs.items()) for pairs in lines}


def value(site, key):
    return next(
        (pairs[key.lower()] for pairs in map(dict, settings(site)) if key.lower() in pairs), None
    )


def tree(site):
    """The topology without its switches' names, or the switches that hold nothing."""

    def below(switch):
        named = (switches[name] for name in expand(switch.get("children", "")))
        children = (below(child) for child in named if child.get("nodes") != "")
        return sorted(children, key=lambda child: str(child).lstrip("[")) or [switch["nodes"]]

    etc = site.folder / "etc"
    if (etc / "topology.yaml").exists():
        first, second = yaml.safe_load((etc / "topology.yaml").read_text())
        switches = {each["switch"]: each for each in first["tree"]["switches"]}
        blocks = [block["nodes"] for block in second["block"]["blocks"]]
        rest = first["cluster_default"], second["block"]["block_sizes"], blocks
    else:
        lines = syntax.parse((etc / "topology.conf").read_text())
        switches = {p["switchname"]: p | {"children": p.get("switches", "")} for p in lines}
        rest = ()
    return below(next(iter(switches.values()))), *rest
