"""Every request that changes something in the cloud. Only the executor makes this client."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from slurmsync.gcp import groups
from slurmsync.gcp.client import Call, Google, Json
from slurmsync.gcp.forms import Form
from slurmsync.model.action import PROTECTIONS, Action
from slurmsync.model.grouping import group
from slurmsync.model.machine import Machine
from slurmsync.model.orders import ManagedGroup, Once, Policy, Report
from slurmsync.model.step import Step

_BEHAVIORS = {
    "PERFORMANCE": "PERFORMANCE",
    "SDC": "SILENT_DATA_CORRUPTION",
    "XID": "UNRECOVERABLE_GPU_ERROR",
    "unspecified": "BEHAVIOR_UNSPECIFIED",
}


_MOST_MEMBERS = 1000


class Request(NamedTuple):
    call: Call
    location: str  # Of its operation.
    steps: list[Step]


class GoogleWriter(Google):
    writes = True

    def requests(self, steps: Sequence[Step]) -> list[Request]:
        """For batches. A group would make a deleted member again, so it is asked to delete them."""

        def group_of(step: Step) -> str:
            return step.machine.group if step.machine and step.action is Action.DELETE else ""

        by_group = group(steps, group_of)
        requests = [Request(*self._request(step), [step]) for step in by_group.pop("", ())]
        for name, members in by_group.items():
            method, which, location = groups.about(name, "deleteInstances")
            for part in (
                members[i : i + _MOST_MEMBERS] for i in range(0, len(members), _MOST_MEMBERS)
            ):
                links = [
                    f"zones/{s.machine.zone}/instances/{s.machine.name}" for s in part if s.machine
                ]
                body = {"instances": links, "skipInstancesOnValidationError": True}
                call = self.prepare(method, body=body, fields="name", **which)
                requests.append(Request(call, location, part))
        return requests

    def _request(self, step: Step) -> tuple[Call, str]:
        if isinstance(policy := step.order, Policy):
            which = {"region": policy.region, "resourcePolicy": policy.name, "fields": "name"}
            return self.prepare("compute.resourcePolicies.delete", **which), policy.region
        if isinstance(step.order, ManagedGroup):
            method, which, location = groups.about(step.order.link, "delete")
            return self.prepare(method, fields="name", **which), location
        machine = step.machine
        assert machine
        # By id, so that a new VM that has taken the name since is spared.
        instance = machine.name if Form.INSTANCE_ID in self.refused else machine.id
        if step.action in PROTECTIONS:
            value = "true" if step.action is Action.PROTECT else "false"
            which = {"zone": machine.zone, "resource": instance, "fields": "name"}
            method = "compute.instances.setDeletionProtection"
            return self.prepare(method, deletionProtection=value, **which), machine.zone
        where = {"zone": machine.zone, "instance": instance, "fields": "name"}
        if isinstance(report := step.order, Report) and step.node:
            fault = {"behavior": _BEHAVIORS[report.fault], "description": step.node.reason.text}
            body = {"disruptionSchedule": "IMMEDIATE", "faultReasons": [fault]}
            # The same for one drain, so that a pass which has lost its state reports no host twice.
            once = uuid.uuid5(uuid.NAMESPACE_URL, f"{report.machine} {report.drained}")
            method = "compute.instances.reportHostAsFaulty"
            return self.prepare(method, body=body, requestId=str(once), **where), machine.zone
        if isinstance(step.order, Once):
            where["requestId"] = str(uuid.uuid5(uuid.NAMESPACE_URL, step.order.key))
        verb = "performMaintenance" if step.action is Action.MAINTAIN else step.action.value
        return self.prepare(f"compute.instances.{verb}", **where), machine.zone

    def change_tpu(self, action: Action, machine: Machine) -> Json:
        """Sent once: this API has no requestId, and the next pass sees what came of it."""
        name = f"projects/{self.project}/locations/{machine.zone}/nodes/{machine.name}"
        body: Json = {} if action is Action.DELETE else {"body": {}}
        method = f"tpu.projects.locations.nodes.{action.value}"
        return self.execute(self.prepare(method, name=name, fields="name", **body))
