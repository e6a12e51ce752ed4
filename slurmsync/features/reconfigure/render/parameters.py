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
    lists = _lists(spec, facts)
    if spec.no_comma_params:
        lists = dict.fromkeys(lists, "")
    conf = {**lists, **_programs(spec, facts)}
    if spec.open_metrics is not None:
        wanted = spec.open_metrics and facts.slurm >= (25, 11)
        conf["MetricsType"] = "metrics/openmetrics" if wanted else ""
    tuned = dict(tunable(spec))
    if kept := _kept_unkillable_step_timeout(spec, facts):
        tuned["UnkillableStepTimeout"] = kept
    return conf | {key: value or conf.get(key, "") for key, value in tuned.items()}


def _programs(spec: SlurmSpec, facts: Facts) -> Conf:
    programs = facts.programs
    return {
        **{key: programs.hooks.get(key, "") for key in _HOOKS},
        "ResumeProgram": programs.resume,
        "ResumeFailProgram": programs.suspend,
        "SuspendProgram": programs.suspend,
        "JobSubmitPlugins": "lua" if spec.uses_tpus and programs.has_job_submit else "",
    }


def tunable(spec: SlurmSpec) -> Conf:
    if spec.split:
        return _split_tunable(spec)
    # In the single-file layout a null drops the line, and only an absent key has a default.
    given = spec.parameters
    return {key: given.get(name, default) or "" for key, (name, default) in _TUNABLE.items()}


def _split_tunable(spec: SlurmSpec) -> Conf:
    """In this layout a null takes the default, and an empty value drops the line."""
    without_default = []
    if not spec.release.sets_timeouts:
        without_default += ["SlurmdTimeout", "UnkillableStepTimeout"]
    if spec.release.logins_are_nodes:
        without_default.append("SchedulerParameters")  # _lists gives its default.
    conf = {}
    for key, (name, default) in _SPLIT_TUNABLE.items():
        value = spec.parameters.get(name)
        if value is None:
            value = "" if key in without_default else default
        conf[key] = value
    if spec.release.follows_slurm and not spec.plain:
        conf["TopologyPlugin"] = ""
    return conf


def _kept_unkillable_step_timeout(spec: SlurmSpec, facts: Facts) -> str:
    """Some release after v1.55 began to write this line, before it had a parameter for it."""
    may_write_it = spec.release.newest > 55 and not spec.release.sets_timeouts
    if may_write_it and "unkillable_step_timeout" not in spec.parameters:
        return ",".join(words_of(facts.installed, "UnkillableStepTimeout"))
    return ""


def _lists(spec: SlurmSpec, facts: Facts) -> Conf:
    """The comma-separated settings, which a site with its own slurm.conf may write itself."""

    def with_kept(key: str, words: list[str], *decided: str) -> str:
        kept = (word for word in words_of(facts.installed, key) if word not in decided)
        return ",".join(dict.fromkeys([*words, *kept]))

    has_gpus = any(size.gpus.number for size in facts.sizes.values())
    controller = [*_addressing(spec), "enable_configless", "idle_on_node_suspend"]
    if spec.async_reply and facts.slurm >= (25, 11):
        controller.append(_ASYNC)
    decided = list(_ADDRESSING)  # The config decides these, so installed ones are not kept.
    if spec.async_reply is not None:
        decided.append(_ASYNC)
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
