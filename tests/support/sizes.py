"""Machine types for the model of Slurm, which takes its nodes' sizes from the installed files."""

import re

import hostlist

from slurmsync.emulator.slurm import Size

MACHINE_TYPES = {
    "t2d-tiny-1": (1, 1024, 0),
    "t2d-standard-4": (4, 16384, 0),
    "t2d-highmem-4": (4, 32768, 0),
    "n2-standard-8": (8, 32768, 0),
    "c2-standard-60": (60, 245760, 0),
    "g2-standard-8": (8, 32768, 1),
}


def use_machine_type(site, config, nodeset, machine_type, **features):
    """As terraform does: a new template takes the place of the old one."""
    catalog, entry = site.cloud.catalog, config["nodeset"][nodeset]
    folder, _, old = entry["instance_template"].rpartition("/")
    new = f"c-{nodeset}-{len(catalog.created)}"
    entry["instance_template"] = f"{folder}/{new}"
    if not any(
        each["instance_template"].endswith(f"/{old}") for each in config["nodeset"].values()
    ):
        catalog.templates.pop(old, None)
    catalog.templates[new] = {"machineType": machine_type, "advancedMachineFeatures": features}
    catalog.created[new] = site.cloud.compute.clock.now()
    vcpus, memory, gpus = MACHINE_TYPES[machine_type]
    gpu = [{"guestAcceleratorCount": gpus, "guestAcceleratorType": "nvidia-l4"}] if gpus else []
    catalog.machine_types[machine_type] = {
        "guestCpus": vcpus,
        "memoryMb": memory,
        "accelerators": gpu,
    }


def hardware_of(cloud, config, name):
    """Of a VM that the resume program makes from this config. None if its template is gone."""
    entry = config["nodeset"].get(name.split("-")[1], {})
    template = cloud.catalog.templates.get(entry.get("instance_template", "").rpartition("/")[2])
    if template is None:
        return None
    vcpus, memory, gpus = MACHINE_TYPES[template["machineType"]]
    return Size(vcpus, memory, gpus)


def sizes_in(cloud_conf):
    sizes, default = {}, {}
    for line in re.findall(r"(?m)^NodeName=.*", cloud_conf):
        pairs = default | dict(re.findall(r"(\w+)=(\S+)", line))
        if pairs["NodeName"] == "DEFAULT":
            default = pairs
        elif "CoresPerSocket" in pairs:
            cores = int(pairs["SocketsPerBoard"]) * int(pairs["CoresPerSocket"])
            size = Size(cores, int(pairs["RealMemory"]), int(pairs.get("Gres", "0").split(":")[-1]))
            sizes |= dict.fromkeys(hostlist.expand_hostlist(pairs["NodeName"]), size)
    return sizes
