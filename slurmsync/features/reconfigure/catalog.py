"""What rendering looks up: instance templates, machine types, TPU types and the database."""

import json
import re
from base64 import b64decode
from collections.abc import Collection

from slurmsync.errors import Failure
from slurmsync.features.reconfigure.render.facts import Database
from slurmsync.features.reconfigure.render.sizes import Gpus, Hardware
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.templates import get_template

# Never the metadata, which holds startup scripts and whatever a site put in them.
_TEMPLATE_FIELDS = (
    "properties(machineType,guestAccelerators,"
    "advancedMachineFeatures(threadsPerCore,visibleCoreCount))"
)
_TYPE_FIELDS = "name,guestCpus,memoryMb,accelerators"
_CUSTOM = re.compile(r"(?:[a-z0-9]+-)?custom-([0-9]+)-([0-9]+)")


def read_hardware(google: Google, project: str, links: Collection[str]) -> dict[str, Hardware]:
    """By the link of each instance template."""
    templates = _templates(google, project, links)
    names = {link: _last(template["machineType"]) for link, template in templates.items()}
    types = _machine_types(google, set(names.values()))
    return {link: _hardware(templates[link], types[name]) for link, name in names.items()}


def _templates(google: Google, project: str, links: Collection[str]) -> dict[str, Json]:
    templates = {}
    calls = {link: get_template(google, project, link, _TEMPLATE_FIELDS) for link in links}
    for link, reply in google.batch(calls).items():
        if isinstance(reply, Failure):
            raise Failure(f"cannot read instance template {_last(link)}: {reply}")
        if not reply.get("properties", {}).get("machineType"):
            raise Failure(f"instance template {_last(link)} names no machine type")
        templates[link] = reply["properties"]
    return templates


def _machine_types(google: Google, names: set[str]) -> dict[str, Json]:
    """A custom type's name gives its size, so only the other types are looked up."""
    types: dict[str, Json] = {}
    for name in names:
        if custom := _CUSTOM.match(name):
            types[name] = {"name": name, "guestCpus": int(custom[1]), "memoryMb": int(custom[2])}
    predefined = names - types.keys()
    if predefined:
        types |= _predefined_types(google, predefined)
    return types


def _predefined_types(google: Google, names: set[str]) -> dict[str, Json]:
    types = {}
    missing = set(names)
    listing = Listing()
    method = "compute.machineTypes.aggregatedList"
    query = " OR ".join(f'(name = "{name}")' for name in sorted(missing))
    for _, item in listing.read(google, method, "machineTypes", _TYPE_FIELDS, query):
        if item.get("name") in missing and item.get("guestCpus") and item.get("memoryMb"):
            types[item["name"]] = item
            missing.remove(item["name"])
        if not missing:  # Every zone gives the same answer, so the other pages are not needed.
            return types
    why = listing.problem() or "no zone offers it"
    raise Failure(f"cannot read machine type {', '.join(sorted(missing))}: {why}")


def _hardware(template: Json, machine_type: Json) -> Hardware:
    features = template.get("advancedMachineFeatures", {})
    return Hardware(
        machine_type["name"],
        vcpus=int(machine_type["guestCpus"]),
        memory_mb=int(machine_type["memoryMb"]),
        threads_per_core=int(features.get("threadsPerCore", 0)),
        visible_cores=int(features.get("visibleCoreCount", 0)),
        gpus=_gpus(template, machine_type),
    )


def _gpus(template: Json, machine_type: Json) -> Gpus:
    match machine_type.get("accelerators") or template.get("guestAccelerators"):
        case [{"guestAcceleratorCount": number, "guestAcceleratorType": model}, *_]:
            return Gpus(int(number), _last(model))
        case [{"acceleratorCount": number, "acceleratorType": model}, *_]:
            return Gpus(int(number), _last(model))
    return Gpus()


def _last(link: str) -> str:
    return link.rpartition("/")[2]


def read_tpu_topology(google: Google, project: str, zone: str, tpu_type: str) -> str:
    """Such as 4x4."""
    name = f"projects/{project}/locations/{zone}/acceleratorTypes/{tpu_type}"
    method = "tpu.projects.locations.acceleratorTypes.get"
    try:
        reply = google.call(method, name=name, fields="acceleratorConfigs/topology")
    except Failure as failure:
        raise Failure(f"cannot read TPU type {tpu_type} in {zone}: {failure}") from None
    topology = str((reply.get("acceleratorConfigs") or [{}])[0].get("topology"))
    if not re.fullmatch(r"[0-9]+(x[0-9]+)*", topology):
        raise Failure(f"TPU type {tpu_type} in {zone} has no topology")
    return topology


def read_database(google: Google, project: str, cluster: str) -> Database:
    """From the cluster's Cloud SQL secret, of which no error may show any part."""
    secret = f"{cluster}-slurm-secret-cloudsql"
    name = f"projects/{project}/secrets/{secret}/versions/latest"
    method = "secretmanager.projects.secrets.versions.access"
    try:
        reply = google.call(method, name=name, fields="payload/data")
        return _database(_secret_fields(reply))
    except Failure as failure:
        raise Failure(f"cannot read secret {secret}: {failure}") from None


def _secret_fields(reply: Json) -> dict[str, str]:
    try:
        content = json.loads(b64decode(reply["payload"]["data"]))
        given = {k: str(content.get(k) or "") for k in ("db_name", "user", "password", "server_ip")}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failure("it is not a JSON object") from None
    for key, value in given.items():
        if not value.isprintable() or value.endswith("\\"):
            raise Failure(f"its {key} does not fit on one line of slurmdbd.conf")
    return given


def _database(given: dict[str, str]) -> Database:
    host, _, port = given["server_ip"].partition(":")
    default = Database()
    return Database(
        name=given["db_name"] or default.name,
        user=given["user"] or default.user,
        password=given["password"],
        host=host or default.host,
        port=port or default.port,
    )
