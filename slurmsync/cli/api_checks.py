"""The doctor's checks against Google: every read in its real form, and a question about writes."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.placement.rules import regions_of
from slurmsync.features.reconfigure.detect import new_hash
from slurmsync.features.reconfigure.fetch_config import fetch_config
from slurmsync.features.reconfigure.render_files import render_files
from slurmsync.gcp import events, groups, instances, routes
from slurmsync.gcp.forms import Form
from slurmsync.gcp.future_reservations import has_begun, read_window
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.operations import check_operations
from slurmsync.gcp.policies import list_policies
from slurmsync.gcp.tpus import list_tpus
from slurmsync.model.action import Action
from slurmsync.model.cluster import Kind
from slurmsync.model.error import ErrorKind
from slurmsync.model.grouping import group
from slurmsync.model.machine import Machine, Phase
from slurmsync.model.request import Operation
from slurmsync.model.settings import CLOUD_LOGGING, CLOUD_MONITORING, Cure, Settings
from slurmsync.reading.both_sides import details

_NOTHING = "slurmsync-doctor"  # Google checks the permission first, so "not found" proves it.
_ASK = "cloudresourcemanager.projects.testIamPermissions"


class Check(NamedTuple):
    check: str
    result: str  # ok, warning or problem.
    text: str
    cure: str = ""


def prove_all(session: Session) -> Iterator[Check]:
    readers, worked = session.readers, []
    is_controller = readers.metadata.role == "controller"
    reads = _Reads(session)
    for what, read in reads.of_this_host(is_controller):
        try:
            read()
            worked.append(what)
        except (Failure, UsageError) as failure:
            role = re.search(r"roles/[\w.]+", str(failure))
            cure = f"Grant {role[0]}." if role else "Check the network and the endpoints."
            yield Check("api", "problem", f"cannot read {what}: {failure}", cure)
    if worked:
        yield Check("api", "ok", f"can read {', '.join(worked)}")
    for form in sorted(readers.refused):
        yield Check(
            "api", "ok", f"Google does not accept {Form(form).value}, so slurmsync does without it"
        )
    if is_controller:
        yield from _writes(session)
        yield from _telling(session)


class _Reads:
    def __init__(self, session: Session) -> None:
        self._session, self._readers = session, session.readers
        self._google, self._cluster = session.readers.google, session.readers.cluster
        self._regions = sorted(regions_of(self._cluster, session.memory.of(NodesState).zone_sizes))
        self._vm: Machine | None = None  # One of ours to ask about, or one that does not exist.

    def of_this_host(self, is_controller: bool) -> Iterator[tuple[str, Callable[[], object]]]:
        nodesets, google = self._cluster.nodesets.values(), self._google
        if self._readers.metadata.bucket_path:
            yield "the bucket", self._bucket
        if not is_controller:
            return
        yield "instances", self._instances
        if vm := self._vm:
            yield "one instance", lambda: self._one_instance(vm)
            yield "operations", lambda: self._operations(vm)
        yield "policies", lambda: _whole(list_policies(google, self._regions)[1])
        if self._readers.metadata.bucket_path and not self._cluster.hybrid:
            yield "templates and machine types", self._catalog
        if any(each.kind is Kind.TPU for each in nodesets):
            yield "TPUs", self._tpus
        yield from self._reservations()
        if any(each.in_group for each in nodesets):
            names = [f"regions/{r}/instanceGroupManagers/{_NOTHING}" for r in self._regions]
            yield "groups", lambda: _no_failure(groups.read_sizes(google, names))

    def _reservations(self) -> Iterator[tuple[str, Callable[[], object]]]:
        nodesets, google = self._cluster.nodesets.values(), self._google
        for each in nodesets:
            if path := each.future_reservation:
                yield f"{each.name}'s future reservation", partial(read_window, google, path)
            if path := each.reservation:
                yield f"{each.name}'s reservation", partial(has_begun, google, path)

    def _bucket(self) -> None:
        if (bucket := self._readers.bucket) is None:
            raise Failure(self._readers.errors[-1])
        if not self._cluster.hybrid:
            new_hash(self._readers)
            fetch_config(self._readers, bucket)

    def _catalog(self) -> None:
        path, cluster = self._readers.config_path, self._readers.cluster
        config = Section(read_yaml(path), str(path))
        render_files(self._readers, config, cluster.release, Path(cluster.output_dir), {})

    def _instances(self) -> None:
        """A filter that finds too little would make every VM look absent."""
        google, name = self._google, self._cluster.name
        wanted = details(self._session.knowledge().seen)
        before = instances.list_instances(google, name, wanted)
        _whole(before.listing)
        zones = {vm.zone for vm in before.machines.values()}
        zones |= {z for z in before.listing.locations if z.rpartition("-")[0] in self._regions}
        if not zones:
            return
        stand_in = Machine(_NOTHING, "1", min(zones), "", Phase.UNKNOWN)
        self._vm = next(iter(before.machines.values()), stand_in)
        mask = "items(name,labels)"
        pages = [google.call("compute.instances.list", zone=z, fields=mask) for z in sorted(zones)]
        ours = {
            item["name"]
            for page in pages
            for item in page.get("items", ())
            if item.get("labels", {}).get("slurm_cluster_name") == name
            if item["name"].startswith(f"{name}-")
        }
        # Again afterwards, for a VM that was made meanwhile, and in the form for crowded zones.
        crowded = [*sorted(zones - {self._vm.zone})[:1], self._vm.zone]
        after = instances.list_instances(google, name, wanted, crowded)
        _whole(after.listing)
        if missed := ours - before.machines.keys() - after.machines.keys():
            raise Failure(f"the filtered listing lacks {min(missed)}, which an unfiltered one has")

    def _one_instance(self, vm: Machine) -> None:
        google = self._google
        found = instances.find_instances(
            google, self._cluster.name, {vm.name: [vm.zone]}, {vm.name}
        )
        _whole(found.listing)
        if _heals(self._session.settings) or any(
            each.clean_up for each in self._session.settings.every
        ):
            _no_failure(google.batch({vm: instances.read_console(google, vm)}), ErrorKind.BUSY)
        if vm.name in found.machines:
            by_id = instances.find_instances(google, self._cluster.name, {vm.id: [vm.zone]})
            if not by_id.machines:
                google.refused.add(Form.INSTANCE_ID)

    def _operations(self, vm: Machine) -> None:
        google, now = self._google, self._readers.now()
        _whole(events.list_stops(google, {vm.zone: now - 300})[1])
        _no_failure(events.stops_of(google, {vm._replace(started=1, stopped=now): now - 300}))
        asked = (
            Operation(Action.DELETE, f"{_NOTHING}-{w}", w, "", now)
            for w in (vm.zone, *self._regions)
        )
        _no_failure(check_operations(google, asked, 0))

    def _tpus(self) -> None:
        google, zones = self._google, {each.zones[0] for each in self._cluster.of_kind(Kind.TPU)}
        _whole(list_tpus(google, self._cluster, zones).listing)
        name = f"projects/{google.project}/locations/{min(zones)}/operations/{_NOTHING}"
        asked = Operation(Action.DELETE, name, "", "", self._readers.now())
        _no_failure(check_operations(google, [asked], 0))


def _heals(settings: Settings) -> bool:
    return any(each.recovery != "leave" or each.drain_rules for each in settings.every)


def _whole(listing: Listing) -> None:
    if listing.gaps:
        raise Failure(listing.problem())


def _no_failure(answers: Mapping[Any, object], *expected: ErrorKind) -> None:
    for answer in answers.values():
        if isinstance(answer, Failure) and answer.fault not in (ErrorKind.GONE, *expected):
            raise answer


def _telling(session: Session) -> Iterator[Check]:
    """A scope or a disabled API refuses a write whatever the roles, so the passes know best."""
    for channel in (CLOUD_LOGGING, CLOUD_MONITORING) if session.settings.cloud_monitoring else ():
        if failure := session.state.outbox.last_try(channel).failure:
            text = f"the last write to {channel.replace('_', ' ').title()} failed: {failure}"
            yield Check("notify", "warning", text, "Passes try again within 30 minutes.")


def _writes(session: Session) -> Iterator[Check]:
    google, cluster = session.readers.google, session.readers.cluster
    nodesets = cluster.nodesets.values()
    used = {
        "compute.instances.reportHostAsFaulty": any(
            each.repairs_hosts(cluster) or any(r.action is Cure.REPAIR for r in each.drain_rules)
            for each in session.settings.every
        ),
        "compute.instances.reset": _heals(session.settings),
        "compute.instances.performMaintenance": _heals(session.settings),
        "GroupManagers": any(each.in_group for each in nodesets),
        "logging.": session.settings.cloud_monitoring,
        "monitoring.": session.settings.cloud_monitoring,
        "tpu.": any(each.kind is Kind.TPU for each in nodesets),
    }
    needed = {
        route.permission
        for method, route in routes.ROUTES.items()
        if route.writes and all(used[part] for part in used if part in method)
    }
    try:
        reply = google.call(_ASK, resource=google.project, body={"permissions": sorted(needed)})
    except Failure as failure:
        cure = "Enable the Cloud Resource Manager API. Only `doctor` needs it."
        yield Check("iam", "warning", f"cannot ask which changes are allowed: {failure}", cure)
        return
    missing = sorted(needed.difference(reply.get("permissions", ())))
    for role, permissions in group(missing, routes.role_with).items():
        text = f"the project does not grant {', '.join(permissions)}"
        if permissions[0].startswith(("logging.", "monitoring.")):  # No node suffers from that.
            cure = f"Grant {role}, or set `cloud_monitoring: false`."
            yield Check("iam", "warning", f"{text}, so no alert can fire", cure)
        else:
            yield Check("iam", "problem", text, f"Grant {role}.")
    if not missing:
        yield Check(
            "iam",
            "ok",
            f"has the permissions for all {len(needed)} kinds of change; none was tried",
        )
