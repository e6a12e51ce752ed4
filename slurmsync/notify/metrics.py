"""A textfile for the Prometheus node exporter."""

import re
from collections.abc import Iterator, Mapping

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from slurmsync.model.grouping import group

# The type and the help of each metric. A sample is named with its labels: `nodes{status="x"}`.
METRICS = {
    "nodes": ("gauge", "Nodes by status, in the last pass."),
    "actions_total": ("counter", "Steps by action and outcome."),
    "api_requests_total": ("counter", "HTTP requests by status code; 0 if no reply came."),
    "pass_duration_seconds": ("gauge", "How long the last pass took."),
    "last_attempt_timestamp_seconds": ("gauge", "When the last pass ended."),
    "last_success_timestamp_seconds": ("gauge", "When a pass last ended with nothing failed."),
    "brake_held_nodes": ("gauge", "Nodes whose step the brake holds."),
    "paused": ("gauge", "1 while `slurmsync pause` is in force."),
    "shadow": ("gauge", "1 if the passes only watch, and the original is in charge."),
    "resting_nodesets": ("gauge", "Nodesets that rest after failed boots."),
    "needs_person": ("gauge", "Findings that `slurmsync status` lists for a person."),
    "findings": ("gauge", "Open findings by nodeset and severity."),
    "nodeset_nodes": ("gauge", "Nodes by nodeset and by the columns of `slurmsync status`."),
    "nodeset_wanted_nodes": ("gauge", "Nodes that are static, or that Slurm has powered up."),
    "preemptions_total": ("counter", "Preempted VMs by nodeset and zone."),
    "failed_boots_total": ("counter", "Failed boots and restarts by nodeset and cause."),
    "outdated_vms": ("gauge", "VMs that are older than their nodeset's template."),
    "replacing_nodes": ("gauge", "Nodes that are being replaced, or wait for their turn."),
    "wasting_vms": ("gauge", "VMs that run and can take no job, by nodeset and cause."),
    "wasted_vm_seconds_total": ("counter", "How long such VMs have run."),
    "job_lost_node_seconds_total": ("counter", "Work that jobs lost with a node, by nodeset."),
    "wasted_cost_total": ("counter", "Both, at the nodeset's price_per_hour."),
    "node_recovery_seconds": ("summary", "From noticing a stopped VM to its node's return."),
    "job_recovery_seconds": ("summary", "From losing a job's node to the job's next start."),
}


class _Samples(Collector):
    def __init__(self, samples: Mapping[str, float]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Metric]:
        for metric, keys in group(sorted(self._samples), _metric_of).items():
            if metric in METRICS:
                kind, summary = METRICS[metric]
                family = Metric(f"slurmsync_{metric.removesuffix('_total')}", summary, kind)
                for key in keys:
                    name, labels = key.partition("{")[0], dict(re.findall(r'(\w+)="([^"]*)"', key))
                    family.add_sample(f"slurmsync_{name}", labels, round(self._samples[key], 3))
                yield family


def textfile(samples: Mapping[str, float]) -> bytes:
    return generate_latest(_Samples(samples))


def _metric_of(sample: str) -> str:
    return sample.partition("{")[0].removesuffix("_sum").removesuffix("_count")
