"""Ends the waits that follow failures, once a person has mended their cause."""

from collections.abc import Collection

from slurmsync.features.capacity.rests import end_rests
from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.health.offenders import forgive
from slurmsync.features.health.remedies.retry import try_again
from slurmsync.features.health.state import HealthState
from slurmsync.features.nodes.restarts import end_being_left_alone
from slurmsync.features.nodes.state import NodesState
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.replace.commands import end_stops
from slurmsync.features.replace.state import ReplaceState
from slurmsync.gate.back_off import end_back_offs
from slurmsync.model.cluster import Cluster
from slurmsync.model.hold import ALL
from slurmsync.model.request import Requests
from slurmsync.state.parts import Parts


def end_waits(
    memory: Parts, names: Collection[str], cluster: Cluster
) -> tuple[Parts, dict[str, list[str]]]:
    """Also returns what has ended, by the kind of wait. A rest ends with any of its nodes."""
    nodes = set(names)
    nodesets = cluster.nodesets_of(names)

    def is_node(name: str) -> bool:
        return ALL in nodes or name in nodes

    def is_nodeset(name: str) -> bool:
        return ALL in nodes or name in nodesets

    ended = {}
    health, ended["failed_trial"], ended["day_left_alone"] = try_again(
        memory.of(HealthState).made_whole(), is_node, is_nodeset
    )
    health, ended["count_of_outages"] = forgive(health, is_node)
    requests, ended["back_off"] = end_back_offs(memory.of(Requests), is_node)
    capacity, ended["rest"] = end_rests(memory.of(CapacityState), is_nodeset)
    restarts, ended["hour_left_alone"] = end_being_left_alone(memory.of(NodesState), is_node)
    replacing, ended["stopped_roll"] = end_stops(
        memory.of(ReplaceState), is_nodeset, is_node, cluster
    )
    config = memory.of(ReconfigureState)
    if ALL in nodes and config.config_failures:
        config, ended["config_back_off"] = config._replace(config_failures={}), ["the new config"]
    memory = memory.replace(health, requests, capacity, restarts, replacing, config)
    return memory, {kind: which for kind, which in ended.items() if which}
