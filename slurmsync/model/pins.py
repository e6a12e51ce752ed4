"""A pin is a place in the topology that is set as the controller runs. It outlasts a restart."""

ROOT = "slurm-root"  # The switch above all plain nodes.
# What the original calls that switch. A pin names its root, and slurmctld dies on a file that
# lacks it, so only a pin under this name outlasts a file that the original writes.
SHARED_ROOT = "s0"


def pin(*below_root: str) -> str:
    return ":".join(["topology/tree", SHARED_ROOT, *below_root])


def is_from_1_1(place: str) -> bool:
    return place.startswith(f"topology/tree:{ROOT}")


def is_ours(place: str) -> bool:
    """Our switches are named for a hashed host or a nodeset. Any other pin is a person's."""
    return place.startswith((pin("h_"), pin("ns_"))) or is_from_1_1(place)
