"""What rendering needs to know beyond the config."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.features.reconfigure.render.sizes import Size
from slurmsync.features.reconfigure.render.spec import Template


class Programs(NamedTuple):
    """What Slurm is to run. A program that does not exist is empty here."""

    scripts_dir: str
    resume: str
    suspend: str
    hooks: Mapping[str, str]  # By Slurm's key, such as Prolog.
    job_submit: Template | None  # If job_submit.lua is ours to write.
    has_job_submit: bool


class Database(NamedTuple):
    name: str = "slurm_acct_db"
    user: str = "slurm"
    password: str = ""
    host: str = "localhost"
    port: str = "3306"


class Fabric(NamedTuple):
    """What the topology is drawn from."""

    physical_hosts: Mapping[str, str]  # By node.
    tpu_topologies: Mapping[str, str]  # By nodeset.


class Facts(NamedTuple):
    slurm: tuple[int, ...]  # Its version, where that matters.
    installed: str  # The cloud.conf that is there.
    sizes: Mapping[str, Size]  # By nodeset.
    fabric: Fabric
    programs: Programs
    database: Database
    full_name: str  # This host's.
    addresses: Mapping[str, str]  # Of the controllers, from DNS.
