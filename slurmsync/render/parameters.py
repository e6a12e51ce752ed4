"""The cluster-wide settings at the top of cloud.conf."""

from slurmsync.core.model.cluster import Kind
from slurmsync.render.facts import Facts
from slurmsync.render.spec import Conf, SlurmSpec

_SCHEDULER = "bf_continue,salloc_wait_nodes,ignore_prefer_validation"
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
    programs = facts.programs
    return {
        **({} if spec.no_comma_params else _comma_parameters(spec, facts)),
        **programs.hooks,
        "ResumeProgram": programs.resume,
        "ResumeFailProgram": programs.suspend,
        "SuspendProgram": programs.suspend,
        "JobSubmitPlugins": "lua" if spec.uses_tpus and programs.has_job_submit else "",
        **_tunable(spec),
    }


def _comma_parameters(spec: SlurmSpec, facts: Facts) -> Conf:
    """Lists that a site with its own slurm.conf may prefer to write itself."""
    has_gpus = any(size.gpus.number for size in facts.sizes.values())
    controller = [*_addressing(spec), "enable_configless", "idle_on_node_suspend"]
    return {
        "LaunchParameters": "enable_nss_slurm,use_interactive_step",
        "SlurmctldParameters": ",".join(controller),
        "GresTypes": "gpu" if has_gpus else "",
        **({} if spec.split else {"PrivateData": "cloud", "SchedulerParameters": _SCHEDULER}),
    }


def _addressing(spec: SlurmSpec) -> list[str]:
    """DNS knows a VM by its node's name, but not a TPU or a pod."""
    if not spec.split:
        return ["cloud_reg_addrs" if spec.uses_tpus else "cloud_dns"]
    has_gke = any(nodes.kind is Kind.GKE for nodes in spec.plain)
    return [] if spec.uses_tpus or has_gke else ["cloud_dns"]


def _tunable(spec: SlurmSpec) -> Conf:
    given = spec.parameters
    if not spec.split:  # Here a null drops the line, and only an absent key has a default.
        return {key: given.get(name, default) for key, (name, default) in _TUNABLE.items()}
    conf = {key: given.get(name) or default for key, (name, default) in _SPLIT_TUNABLE.items()}
    return conf if spec.plain else conf | {"TopologyPlugin": ""}
