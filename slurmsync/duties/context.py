"""What the duties of one pass share. Clients are made on first use, so an unused one is free."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slurmsync.clock import Deadline
from slurmsync.config.cluster import read_cluster
from slurmsync.config.settings import read_settings
from slurmsync.core.cluster import Cluster
from slurmsync.core.holds import Hold, by_name
from slurmsync.core.memory import Memory, Past
from slurmsync.duties.report import Report
from slurmsync.errors import Failure, UsageError
from slurmsync.files import Files
from slurmsync.host import Host
from slurmsync.slurm.commands import Slurm
from slurmsync.state.holds import HoldsFile
from slurmsync.state.journal import Journal
from slurmsync.state.store import Store

if TYPE_CHECKING:
    from slurmsync.core.situation import Situation
    from slurmsync.gcp.bucket import Bucket
    from slurmsync.gcp.client import Google
    from slurmsync.gcp.metadata import Metadata
    from slurmsync.gcp.transport import Transport

DEFAULT_CONFIG = "/slurm/scripts/config.yaml"


class Options(NamedTuple):
    config: str | None = None
    settings: str | None = None
    dry_run: bool = False
    release_brake: bool = False


class Context:
    def __init__(self, host: Host, options: Options) -> None:
        self.host, self.options = host, options
        config = options.config or host.environ.get("SLURM_CONFIG_YAML") or DEFAULT_CONFIG
        self.config_path = Path(config).absolute()
        named = options.settings or host.environ.get("SLURMSYNC_SETTINGS")
        beside = self.config_path.parent
        try:
            self.files = Files(self.config_path)
        except OSError as error:
            raise UsageError(f"{self.config_path}: cannot read it: {error.strerror}") from None
        self.settings = read_settings(Path(named or beside / "slurmsync.yaml"), bool(named))
        self.dry_run = options.dry_run or self.settings.shadow
        self.pid_path = beside / self.settings.pid_file
        self.scripts_dir = beside / self.settings.custom_scripts_dir
        self.delete_queue = beside / self.settings.delete_queue_dir
        self.repairs_path = beside / self.settings.repairs_file
        self.hash_path = beside / ".config.hash"
        self.state_dir = beside / self.settings.state_dir
        self.reconfigure_path = self.state_dir / "reconfigure.json"
        self.store = Store(self.state_dir, self.files)
        self.deadline = Deadline(host.clock, self.settings.pass_deadline)
        self.situation: Situation | None = None  # What the nodes duty saw.
        self.began = self.now()
        self.report = Report(host.clock)
        self.holds_file = HoldsFile(self.state_dir, self.files)
        most_bytes = self.settings.journal_megabytes * 2**20
        self.journal = Journal(self.state_dir / "journal.jsonl", self.files, most_bytes)
        self.ended_incidents = Journal(self.state_dir / "jobs.jsonl", self.files, most_bytes // 4)

    def now(self) -> Past:
        return Past(self.host.clock.now())

    def holds(self) -> dict[str, Hold]:
        """Read each time, since an operator may add one in the middle of a pass."""
        stored, _ = self.holds_file.read()
        return by_name(hold for hold in stored.holds if hold.until > self.now())

    @cached_property
    def cluster(self) -> Cluster:
        return read_cluster(self.config_path)

    @property
    def log_path(self) -> Path:
        default = f"{self.cluster.log_dir}/slurmsync.log"
        return self.config_path.parent / (self.settings.log_file or default)

    def adopt(self, cluster: Cluster) -> None:
        """Let the rest of the pass use a new config."""
        if (cluster.project, cluster.key_file) != (self.cluster.project, self.cluster.key_file):
            vars(self).pop("google", None)
        self.cluster = cluster

    @property
    def slurm(self) -> Slurm:
        return Slurm(self.host, self.cluster, self.deadline, self.settings.command_timeout)

    @cached_property
    def memory(self) -> Memory:
        memory, problem = self.store.load(self.now())
        if problem:
            self.report.error(problem)
        return memory

    @cached_property
    def transport(self) -> "Transport":
        from slurmsync.gcp.transport import Transport

        return Transport(self.host, self.deadline, self.settings.request_timeout)

    @cached_property
    def metadata(self) -> "Metadata":
        from slurmsync.duties.role import learn_role

        return learn_role(self)

    @cached_property
    def google(self) -> "Google":
        from slurmsync.gcp.client import Google
        from slurmsync.gcp.credentials import Credentials

        credentials = Credentials(self.transport, self.cluster.key_file, self.metadata)
        return Google(self.transport, credentials, self.cluster.project)

    @cached_property
    def bucket(self) -> "Bucket | None":
        """The pass's one listing; None if there is no bucket or it cannot be listed."""
        from slurmsync.gcp.bucket import Bucket

        if not self.metadata.bucket_path:
            return None
        try:
            with self.deadline.share(0.2):
                return Bucket(self.google, self.metadata.bucket_path)
        except Failure as failure:
            self.report.error(f"cannot list {self.metadata.bucket_path}: {failure}")
            return None
