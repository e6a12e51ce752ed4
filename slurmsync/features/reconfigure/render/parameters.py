"""The cluster-wide settings at the top of cloud.conf. A key that is absent here has no rule."""

from slurmsync.features.reconfigure.render.facts import Facts
from slurmsync.features.reconfigure.render.installed import words_of
from slurmsync.features.reconfigure.render.spec import Conf, SlurmSpec
from slurmsync.model.cluster import Kind

_SCHEDULER = "bf_continue,salloc_wait_nodes,ignore_prefer_validation"
_ADDRESSING, _ASYNC = ("cloud_dns", "cloud_reg_addrs"), "enable_async_reply"
_HOOKS = ("Prolog", "Epilog", "TaskProlog", "TaskEpilog")
# Slurm's key, with its name in cloud_parameters and its default.
_TUNABLE = {
    "ResumeRate": ("resume_rate", "0"),
    "ResumeTimeout": ("resume_timeout", "300"),
    "SuspendRate": ("suspend_rate", "0"),
    "SuspendTimeout": ("suspend_timeout", "300"),
    "TreeWidth": ("tree_width", ""),
    "TopologyPlugin": ("topology_plugin", "topology/tree"),
}
_SPLIT_TUNABLE = _TUNABLE | {
    "TreeWidth": ("tree_width", "128"),
    "TopologyParam": ("topology_param", "SwitchAsNodeRank"),
    "PrivateData": ("private_data", ""),
    "SchedulerParameters": ("scheduler_parameters", _SCHEDULER),
    "SlurmdTimeout": ("slurmd_timeout", "300"),
    "UnkillableStepTimeout": ("unkillable_step_timeout", "300"),
    "PrologFlags": ("prolog_flags", ""),
    "SwitchType": ("switch_type", ""),
}


def parameters(spec: SlurmSpec, facts: Facts) -> Conf:
    programs, lists = facts.programs, _lists(spec, facts)
    conf = {
        **(dict.fromkeys(lists, "") if spec.no_comma_params else lists),
        **{key: programs.hooks.get(key, "") for key in _HOOKS},
        "ResumeProgram": programs.resume,
        "ResumeFailProgram": programs.suspend,
        "SuspendProgram": programs.suspend,
        "JobSubmitPlugins": "lua" if spec.uses_tpus and programs.has_job_submit else "",
    }
    if spec.open_metrics is not None:
        wanted = spec.open_metrics and facts.slurm >= (25, 11)
        conf["MetricsType"] = "metrics/openmetrics" if wanted else ""
    tuned = tunable(spec)
    if not spec.release.sets_timeouts and (kept := _maybe_its_own(spec, facts)):
        tuned = {**tuned, "UnkillableStepTimeout": kept}
    return conf | {key: value or conf.get(key, "") for key, value in tuned.items()}


def tunable(spec: SlurmSpec) -> Conf:
    given, release = spec.parameters, spec.release
    if not spec.split:  # Here a null drops the line, and only an absent key has a default.
        return {key: given.get(name, default) or "" for key, (name, default) in _TUNABLE.items()}
    lacking = [] if release.sets_timeouts else ["SlurmdTimeout", "UnkillableStepTimeout"]
    lacking += ["SchedulerParameters"] if release.logins_are_nodes else []  # It is in _lists.
    conf = {}
    for key, (name, default) in _SPLIT_TUNABLE.items():
        value = given.get(name)  # Here a null takes the default, and an empty value drops the line.
        conf[key] = value if value is not None else "" if key in lacking else default
    return conf if spec.plain or not release.follows_slurm else conf | {"TopologyPlugin": ""}


def _maybe_its_own(spec: SlurmSpec, facts: Facts) -> str:
    """Some release after v1.55 began to write this line, before it had a parameter for it."""
    is_unknown = spec.release.newest > 55 and "unkillable_step_timeout" not in spec.parameters
    return ",".join(words_of(facts.installed, "UnkillableStepTimeout")) if is_unknown else ""


def _lists(spec: SlurmSpec, facts: Facts) -> Conf:
    """Those that a site with its own slurm.conf may prefer to write itself."""

    def with_kept(key: str, words: list[str], *decided: str) -> str:
        kept = (word for word in words_of(facts.installed, key) if word not in decided)
        return ",".join(dict.fromkeys([*words, *kept]))

    has_gpus = any(size.gpus.number for size in facts.sizes.values())
    controller = [*_addressing(spec), "enable_configless", "idle_on_node_suspend"]
    controller += [_ASYNC] if spec.async_reply and facts.slurm >= (25, 11) else []
    decided = [*_ADDRESSING, *([] if spec.async_reply is None else [_ASYNC])]
    launch = ["enable_nss_slurm", "use_interactive_step"]
    schedules = (
        spec.release.logins_are_nodes and spec.parameters.get("scheduler_parameters") is None
    )
    return {
        "LaunchParameters": with_kept("LaunchParameters", launch),
        "SlurmctldParameters": with_kept("SlurmctldParameters", controller, *decided),
        "GresTypes": "gpu" if has_gpus else "",
        "PrivateData": "" if spec.release.has_private_data else "cloud",
        "SchedulerParameters": _SCHEDULER if schedules or not spec.split else "",
    }


def _addressing(spec: SlurmSpec) -> list[str]:
    """DNS knows a VM by its node's name, but not a TPU or a pod."""
    if spec.uses_tpus:
        return [] if spec.release.follows_slurm else ["cloud_reg_addrs"]
    has_gke = spec.split and any(nodes.kind is Kind.GKE for nodes in spec.plain)
    return [] if has_gke else ["cloud_dns"]
