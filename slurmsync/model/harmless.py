"""The keys whose values may be shown, and text with all the rest hidden.

A config, a template or a setting may hold a password anywhere, so whatever is not listed here is
hidden. Any diff, error or message that quotes one of them goes through this module.
"""

import re

HIDDEN = "***"

# Of the cluster's config and of our settings. Those of one nodeset or partition start within it.
_YAML_KEYS = """
    accounting_storage_backup_host backup_controller_key_timeout bucket_path cluster_id
    compute_startup_scripts_timeout controller_network_attachment
    controller_startup_scripts_timeout controller_state_disk.device_name disable_default_mounts
    enable_bigquery_load enable_debug_logging enable_openmetrics enable_slurm_auth
    endpoint_versions.compute epilog_scripts experimental.enable_async_reply
    extra_logging_flags.trace_api hybrid install_dir login_startup_scripts_timeout ompi_version
    output_dir project prolog_scripts slurm_backup_controller_ip slurm_backup_controller_name
    slurm_bin_dir slurm_cluster_name slurm_control_addr slurm_control_host slurm_control_host_port
    slurm_log_dir slurm_scripts_dir task_epilog_scripts task_prolog_scripts

    cloud_parameters.no_comma_params cloud_parameters.private_data cloud_parameters.prolog_flags
    cloud_parameters.resume_rate cloud_parameters.resume_timeout
    cloud_parameters.scheduler_parameters cloud_parameters.slurmd_timeout
    cloud_parameters.suspend_rate cloud_parameters.suspend_timeout cloud_parameters.switch_type
    cloud_parameters.topology_param cloud_parameters.topology_plugin cloud_parameters.tree_width
    cloud_parameters.unkillable_step_timeout

    accelerator_config.topology accelerator_config.version accelerator_topology dws_flex.enabled
    dws_flex.max_run_duration dws_flex.use_bulk_insert dws_flex.use_job_duration
    enable_job_exclusive enable_maintenance_reservation enable_opportunistic_maintenance
    enable_placement enable_public_ip future_reservation gke_nodepool group_name instance_template
    maintenance_interval node_count_dynamic_max node_count_static node_type nodeset_feature
    nodeset_name partition_name partition_nodeset partition_nodeset_dyn partition_nodeset_tpu
    placement_max_distance power_down_on_idle preemptible preserve_tpu reservation_name reserved
    startup_scripts_timeout subnetwork tf_version zone zone_policy_allow zone_policy_deny
    zone_target_shape

    brake_minimum brake_percent brake_release brake_window check_log_dir check_timeout checks
    cloud_monitoring
    clean_up clean_up_grace command_timeout crowded_zone custom_scripts_dir delete_queue_dir
    drain_rules drain_rules.action drain_rules.fault drain_rules.reason host_repair
    journal_megabytes keep_nodes_for log_file metrics_file operation_deadline orphan_grace
    pass_deadline pass_interval pid_file price_per_hour reconfigure_deadline recovery
    remove_dead_dyn_nodes
    repair_grace repairs_file replace_at_once replace_outdated request_timeout rest_after rest_for
    role shadow slurm_drain_reasons stale_after state_dir stuck_after toolkit_release topology
    topology_interval watch_interval
"""
# Of slurm.conf, of its nodes and partitions, and of Slurm's other files.
_SLURM_KEYS = """
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageHost AccountingStoragePort
    AccountingStorageTRES AccountingStorageType AccountingStoreFlags AcctGatherEnergyType
    AcctGatherFilesystemType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType
    AuthAltTypes AuthType BatchStartTimeout BurstBufferType CliFilterPlugins ClusterName
    CommunicationParameters CompleteWait CpuFreqDef CpuFreqGovernors CredType DebugFlags
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DependencyParameters DisableRootJobs
    EioTimeout EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld EpilogTimeout
    FairShareDampeningFactor FirstJobId GetEnvTimeout GpuFreqDef GresTypes GroupUpdateForce
    GroupUpdateTime HashPlugin HealthCheckInterval HealthCheckNodeState HealthCheckProgram
    InactiveLimit JobAcctGatherFrequency JobAcctGatherParams JobAcctGatherType JobCompPort
    JobCompType JobContainerType JobFileAppend JobRequeue JobSubmitPlugins KillOnBadExit KillWait
    LaunchParameters Licenses LogTimeFormat MailDomain MailProg MaxArraySize MaxBatchRequeue
    MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount MaxStepCount
    MaxTasksPerNode MCSPlugin MessageTimeout MetricsType MinJobAge MpiDefault MpiParams
    NamespaceType NodeFeaturesPlugins OverTimeLimit PluginDir PlugStackConfig PreemptExemptTime
    PreemptMode PreemptParameters PreemptType PrEpPlugins PriorityCalcPeriod PriorityDecayHalfLife
    PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityType PriorityUsageResetPeriod
    PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize
    PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData ProctrackType Prolog
    PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit
    RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun
    ResvProlog ReturnToService SchedulerParameters SchedulerTimeSlice SchedulerType ScronParameters
    SelectType SelectTypeParameters SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldLogFile
    SlurmctldParameters SlurmctldPidFile SlurmctldPort SlurmctldSyslogDebug SlurmctldTimeout
    SlurmdDebug SlurmdLogFile SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir
    SlurmdSyslogDebug SlurmdTimeout SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser
    SrunEpilog SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts
    SuspendExcStates SuspendProgram SuspendRate SuspendTime SuspendTimeout SwitchType TaskEpilog
    TaskPlugin TaskPluginParam TaskProlog TCPTimeout TLSType TmpFS TopologyParam TopologyPlugin
    TrackWCKey TreeWidth UnkillableStepProgram UnkillableStepTimeout UsePAM VSizeFactor WaitTime

    AllocNodes AllowAccounts AllowGroups AllowQos Alternate Boards CoreSpecCount CoresPerSocket
    CpuBind CPUs CpuSpecList Default DefaultTime DenyAccounts DenyQos DownNodes ExclusiveTopo
    ExclusiveUser Feature Features GraceTime Gres Hidden LLN MaxCPUsPerNode MaxCPUsPerSocket
    MaxNodes MaxTime MemSpecLimit MinNodes NodeAddr NodeHostname NodeName Nodes NodeSet
    OverSubscribe PartitionName Port PowerDownOnIdle PriorityJobFactor PriorityTier Procs QOS
    RealMemory ReqResv RootOnly Sockets SocketsPerBoard State ThreadsPerCore TmpDisk Topology
    TRESBillingWeights Weight

    AutoDetect Cores Count File Name Type BlockName BlockSizes Switches SwitchName
    AllowedRAMSpace AllowedSwapSpace CgroupAutomount CgroupMountpoint CgroupPlugin ConstrainCores
    ConstrainDevices ConstrainRAMSpace ConstrainSwapSpace EnableControllers IgnoreSystemd
    ArchiveDir ArchiveEvents ArchiveJobs ArchiveResvs ArchiveSteps ArchiveSuspend ArchiveTXN
    ArchiveUsage CommitDelay DbdAddr DbdBackupHost DbdHost DbdPort DebugLevel LogFile PidFile
    PurgeEventAfter PurgeJobAfter PurgeResvAfter PurgeStepAfter PurgeSuspendAfter PurgeTXNAfter
    PurgeUsageAfter StoragePort StorageType
"""
# These may be named, without their values. An unknown key may not: it may be half of a password.
_SLURM_KEYS_WITH_SECRETS = """
    AccountingStorageExternalHost AccountingStorageParameters AccountingStoragePass
    AccountingStorageUser AuthAltParameters AuthInfo CertgenParameters CertmgrParameters
    CliFilterParameters Comment Extra JobCompHost JobCompLoc JobCompParams JobCompPass
    JobCompPassScript JobCompUser Parameters Reason StorageBackupHost StorageHost StorageLoc
    StorageParameters StoragePass StoragePassScript StorageUser SwitchParameters TLSParameters
"""
_TOPOLOGY_LINE = re.compile(
    r"[ -]*(topology|cluster_default|tree|flat|switch|switches|children|nodes|block|blocks"
    r"|block_sizes):( \S+)?|[ -]*[0-9]+"
)
_OUR_COMMENT = re.compile(r"# (Written by slurmsync|Size of|Kept from the file|slurmsync holds) .*")

_HARMLESS_IN_YAML = frozenset(_YAML_KEYS.split())
_HARMLESS_IN_SLURM = frozenset(_SLURM_KEYS.lower().split())
_KNOWN_IN_SLURM = _HARMLESS_IN_SLURM | frozenset(_SLURM_KEYS_WITH_SECRETS.lower().split())
_ENTRY = re.compile(r"\A(nodesets?|nodeset_dyn|nodeset_tpu|partitions|login_groups)\.[^.]+\.")
_PAIR = re.compile(r'(\s*(\w+)\s*=\s*)("[^"]*"|\S*)')
_INCLUDE = re.compile(r"\s*include\s+[\w./{}%-]+\s*", re.IGNORECASE)
# A slip can put a webhook's URL, or a login, under any key.
_ADDRESS = re.compile(r"@|https?://(?!www\.googleapis\.com/compute/)", re.IGNORECASE)


def is_harmless(path: str) -> bool:
    """Whether the value at a path of the config or the settings, such as `a.b.0`, may be shown."""
    inner = re.sub(r"\.[0-9]+(?=\.|\Z)", "", _ENTRY.sub("", path))
    outer, _, key = inner.partition(".")
    if outer in ("node_conf", "partition_conf"):
        return key.lower() in _HARMLESS_IN_SLURM
    return inner in _HARMLESS_IN_YAML


def is_slurm_key(word: str) -> bool:
    return word.lower() in _KNOWN_IN_SLURM


def is_harmless_slurm_key(word: str) -> bool:
    return word.lower() in _HARMLESS_IN_SLURM


def yaml_key(key: str) -> str:
    """After a slip, YAML takes a whole command or URL for a key."""
    return key if re.fullmatch(r"[\w.-]{1,60}", key) else HIDDEN


def yaml_value(path: str, text: str) -> str:
    """Only its first word, since YAML joins a line that has lost its key to the value above."""
    first, *rest = re.split(r"\s+", text.strip(), maxsplit=1)
    if not is_harmless(path) or _ADDRESS.search(first):
        return HIDDEN
    return f"{first} {HIDDEN}" if rest else first


def conf_line(line: str) -> str:
    """A line of one of Slurm's `Key=value` files, or of its template."""
    code, mark, comment = line.partition("#")
    is_ours = _OUR_COMMENT.fullmatch(mark + comment)
    shown = code if _INCLUDE.fullmatch(code) else _pairs(code)
    if not mark or is_ours:
        return shown + mark + comment
    return shown if shown.endswith(HIDDEN) else f"{shown}# {HIDDEN}"


def topology_line(line: str) -> str:
    """A line of Slurm's topology.yaml."""
    is_known = not line or _TOPOLOGY_LINE.fullmatch(line) or _OUR_COMMENT.fullmatch(line)
    return line if is_known else HIDDEN


def place_of(file: str, number: int, line: str) -> str:
    """Such as `slurm.conf, line 7 (JobCompPass)`, to say instead of what that line says."""
    pair = _PAIR.match(line)
    key = f" ({pair[2]})" if pair and is_slurm_key(pair[2]) else ""
    return f"{file}, line {number}{key}"


def has_unknown_key(line: str) -> bool:
    """Whether a line of Slurm's has a key, or a bare word, that is not listed here."""
    code = line.partition("#")[0]
    return not _INCLUDE.fullmatch(code) and bool(_known_pairs(code)[1].strip())


def _pairs(code: str) -> str:
    shown, rest = _known_pairs(code)
    if not rest.strip():
        return shown + rest
    return f"{shown} {HIDDEN}".lstrip()


def _known_pairs(code: str) -> tuple[str, str]:
    """The pairs up to the first word that is no known key, as they may be shown; and the rest."""
    shown, position = [], 0
    while pair := _PAIR.match(code, position):
        start, key, value = pair.groups()
        if not is_slurm_key(key):
            break
        may_show = is_harmless_slurm_key(key) and not _ADDRESS.search(value)
        shown.append(start + (value if may_show else HIDDEN))
        position = pair.end()
    return "".join(shown), code[position:]
