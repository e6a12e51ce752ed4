"""Settings for a nodeset that the config lacks, as after a typo. They may forbid, never allow.

A name says too little to tell which nodeset was meant, so such an entry counts for all of them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slurmsync.model.cluster import Cluster
from slurmsync.model.settings import Budget, Cure, DrainRule, NodeSettings, Settings


def with_stray_entries(settings: Settings, cluster: Cluster) -> Settings:
    """The same settings if every entry names a nodeset. Stray entries stay, to be reported."""
    strays = [entry for name, entry in settings.nodesets.items() if name not in cluster.nodesets]
    if not strays:
        return settings
    top = settings.nodes
    nodesets = dict(settings.nodesets)
    for name, nodeset in cluster.nodesets.items():
        nodesets[name] = _most_cautious(settings.of(name), strays, top, nodeset.size)
    # The top's settings apply to the VMs of a nodeset that has left the config.
    return settings._replace(nodes=_most_cautious(top, strays, top, 0), nodesets=nodesets)


def _most_cautious(
    own: NodeSettings, strays: Sequence[NodeSettings], top: NodeSettings, size: int
) -> NodeSettings:
    def smaller_budget(one: Budget, other: Budget) -> Budget:
        return min(one, other, key=lambda budget: budget.of(size))

    choosers = {**CAUTIOUS, "replace_at_once": smaller_budget}
    values = own._asdict()
    for stray in strays:
        for key, value in stray._asdict().items():
            is_inherited = value == getattr(top, key)
            if not is_inherited:
                values[key] = choosers[key](values[key], value)
    return NodeSettings(**values)


def _first_of(*order: Any) -> Callable[[Any, Any], Any]:
    return lambda one, other: min(one, other, key=order.index)


def _later_rest(one: int, other: int) -> int:
    is_never = 0 in (one, other)
    return 0 if is_never else max(one, other)


def _shared_rules(
    one: tuple[DrainRule, ...], other: tuple[DrainRule, ...]
) -> tuple[DrainRule, ...]:
    """The first rule that matches wins, so none is safe after the lists part.

    Except one that only reports, which also keeps a default rule from acting.
    """
    shared = []
    for rule, other_rule in zip(one, other, strict=False):
        if rule != other_rule:
            break
        shared.append(rule)
    rest = (*one[len(shared) :], *other[len(shared) :])
    return (*shared, *(rule for rule in rest if rule.action is Cure.REPORT))


def _shared_reasons(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """Any other drain counts as a person's, which is left alone."""
    return tuple(reason for reason in one if reason in other)


def _own(own: Any, _stray: Any) -> Any:
    return own


# Of a nodeset's own value and a stray one, that under which fewer steps are taken, or later.
CAUTIOUS: Mapping[str, Callable[[Any, Any], Any]] = {
    "clean_up": _first_of(False, True),
    "remove_dead_dyn_nodes": _first_of(False, True),
    "replace_outdated": _first_of(False, True),
    "host_repair": _first_of(False, None, True),
    "recovery": _first_of("leave", "restart", "recreate"),
    "orphan_grace": max,
    "repair_grace": max,
    "clean_up_grace": max,
    "stuck_after": max,
    "check_timeout": max,
    "rest_after": _later_rest,
    "rest_for": min,
    "keep_nodes_for": min,
    "drain_rules": _shared_rules,
    "slurm_drain_reasons": _shared_reasons,
    # A check that was written for other machines would fail, and take healthy nodes out.
    "checks": _own,
    "check_log_dir": _own,
    "price_per_hour": _own,
}
