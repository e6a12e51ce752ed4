"""Every request that changes something in the cloud. Only the executor makes this client."""

import re
import uuid

from slurmsync.core.model.machine import Machine
from slurmsync.core.model.observation import Policy
from slurmsync.core.model.step import Action, Step
from slurmsync.gcp.client import Call, Google, Json

_GROUP = re.compile(r"/(zone|region)s/([^/]+)/instanceGroupManagers/([^/]+)$")
_BEHAVIORS = {
    "PERFORMANCE": "PERFORMANCE",
    "SDC": "SILENT_DATA_CORRUPTION",
    "XID": "UNRECOVERABLE_GPU_ERROR",
    "unspecified": "BEHAVIOR_UNSPECIFIED",
}


class GoogleWriter(Google):
    verbs = ("POST", "DELETE")

    def request(self, step: Step) -> tuple[Call, str]:
        """A request for a batch, and where its operation will be."""
        if isinstance(policy := step.order, Policy):
            which = {"region": policy.region, "resourcePolicy": policy.name, "fields": "name"}
            return self.prepare("compute.resourcePolicies.delete", **which), policy.region
        machine = step.machine
        assert machine
        # By id, so that a new VM that has taken the name since is spared.
        where = {"zone": machine.zone, "instance": machine.id, "fields": "name"}
        if step.action is Action.REPORT_HOST and step.node:
            reason = step.node.reason
            fault = {"behavior": _BEHAVIORS[reason.repair_kind], "description": reason.text}
            body = {"disruptionSchedule": "IMMEDIATE", "faultReasons": [fault]}
            # The same for one drain, so that a pass which has lost its state reports no host twice.
            once = uuid.uuid5(uuid.NAMESPACE_URL, f"{machine.id} {step.node.reason_time}")
            method = "compute.instances.reportHostAsFaulty"
            return self.prepare(method, body=body, requestId=str(once), **where), machine.zone
        if step.action is Action.DELETE and (group := _GROUP.search(machine.group)):
            # The group would make a deleted member again.
            scope, location, name = group.groups()
            kind = "regionInstanceGroupManagers" if scope == "region" else "instanceGroupManagers"
            body = {"instances": [f"zones/{machine.zone}/instances/{machine.name}"]}
            which = {scope: location, "instanceGroupManager": name, "fields": "name"}
            return self.prepare(f"compute.{kind}.deleteInstances", body=body, **which), location
        return self.prepare(f"compute.instances.{step.action.value}", **where), machine.zone

    def change_tpu(self, action: Action, machine: Machine) -> Json:
        """Sent once: this API has no requestId, and the next pass sees what came of it."""
        name = f"projects/{self.project}/locations/{machine.zone}/nodes/{machine.name}"
        body: Json = {} if action is Action.DELETE else {"body": {}}
        method = f"tpu.projects.locations.nodes.{action.value}"
        return self.execute(self.prepare(method, name=name, fields="name", **body))
