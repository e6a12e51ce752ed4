"""The config's keys up to Cluster Toolkit v1.95. A later one may ask for a line that we lack."""

from collections.abc import Mapping
from typing import Any

from slurmsync.model import harmless

_TOP = """
    accounting_storage_backup_host backup_controller_key_timeout bucket_path cgroup_conf_tpl
    cloud_parameters cloudsql_secret cluster_id compute_startup_scripts_timeout
    controller_network_attachment controller_startup_scripts_timeout controller_state_disk
    disable_default_mounts enable_bigquery_load enable_debug_logging enable_openmetrics
    enable_slurm_auth enable_slurm_gcp_plugins endpoint_versions epilog_scripts experimental
    extra_logging_flags google_app_cred_path hybrid install_dir jobsubmit_lua_tpl login_groups
    login_network_storage login_startup_scripts_timeout munge_mount network_storage nodeset
    nodeset_dyn nodeset_tpu ompi_version output_dir partitions project prolog_scripts
    slurm_backup_controller_ip slurm_backup_controller_name slurm_bin_dir slurm_cluster_name
    slurm_conf_tpl slurm_control_addr slurm_control_host slurm_control_host_port slurm_key_mount
    slurm_log_dir slurm_scripts_dir slurmdbd_conf_tpl task_epilog_scripts task_prolog_scripts
"""
_WITHIN = {
    "experimental": "enable_async_reply",
    "cloud_parameters": """
        no_comma_params private_data prolog_flags resume_rate resume_timeout scheduler_parameters
        slurmd_timeout suspend_rate suspend_timeout switch_type topology_param topology_plugin
        tree_width unkillable_step_timeout
    """,
}


def unknown_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set, with their values. The keys may be shown."""
    unknown = {key: config[key] for key in config.keys() - _TOP.split()}
    for outer, known in _WITHIN.items():
        inner = config[outer] if isinstance(config.get(outer), dict) else {}
        unknown |= {f"{outer}.{key}": inner[key] for key in inner.keys() - known.split()}
    return {harmless.yaml_key(key): unknown[key] for key in sorted(unknown) if unknown[key]}
