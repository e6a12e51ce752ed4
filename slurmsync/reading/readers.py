"""The clients that a duty reads with. Each is made on first use, so an unused one is free."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from slurmsync.clock import Deadline
from slurmsync.config.cluster import read_cluster
from slurmsync.config.installation import Installation
from slurmsync.config.release import find_release
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp.state import Checksums, Learned
from slurmsync.host import Host
from slurmsync.model.cluster import Cluster
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.timers import Past

if TYPE_CHECKING:
    from slurmsync.gcp.bucket import Bucket
    from slurmsync.gcp.client import Google
    from slurmsync.gcp.metadata import Metadata
    from slurmsync.gcp.transport import Transport
    from slurmsync.slurm.commands import Slurm

_REFUSAL_STANDS = 7 * 86400


class Readers:
    def __init__(
        self,
        host: Host,
        installation: Installation,
        report: Callable[[Finding], None],
        learned: Callable[[], Learned],
    ) -> None:
        self._learned = learned
        self.host, self.installation, self.settings = host, installation, installation.settings
        self.config_path, self.config_damage = installation.config_path, ""  # The one in use.
        self._report, self.errors = report, list[str]()
        self.deadline = Deadline(host.clock, self.settings.pass_deadline)
        self._epoch = host.clock.now() - host.clock.monotonic()

    def error(self, about: FindingKind, text: str) -> None:
        """For a gap that does not stop the duty."""
        self.errors.append(text)
        self._report(Finding(about, text, is_error=True))

    def notice(self, about: FindingKind, text: str) -> None:
        self._report(Finding(about, text))

    def now(self) -> Past:
        """This host's time, but without any jump since the pass began."""
        return Past(round(self._epoch + self.host.clock.monotonic(), 3))

    @property
    def skew(self) -> float | None:
        """How far this host's clock is ahead of Google's, once Google has answered."""
        offset = self.transport.offset if "transport" in vars(self) else None
        return None if offset is None else round(self._epoch + offset, 3)

    def googles_now(self) -> float:
        return self.now() - (self.skew or 0)

    @cached_property
    def refused(self) -> set[str]:
        """The unproven forms of request that have not worked. Each is tried again in a while."""
        forms = self._learned().refused_forms
        return {form for form, when in forms.items() if self.now() < when + _REFUSAL_STANDS}

    @cached_property
    def _checksums(self) -> dict[str, Checksums]:
        return dict(self._learned().checksums)

    def learned(self, before: Learned) -> Learned:
        """With what the clients have found out in this run."""

        def refused_at(form: str) -> Past:
            earlier = before.refused_forms.get(form, self.now())
            return earlier if self.now() < earlier + _REFUSAL_STANDS else self.now()

        return Learned({form: refused_at(form) for form in sorted(self.refused)}, self._checksums)

    @cached_property
    def cluster(self) -> Cluster:
        installation = self.installation
        try:
            return self.with_release(read_cluster(installation.config_path))
        except UsageError as error:
            if not installation.has_had_a_config():
                raise
            self.config_damage = str(error)
            if not os.access(installation.last_good_path, os.R_OK):
                raise
        self.config_path = installation.last_good_path
        self.error(
            FindingKind.CONFIG,
            f"{self.config_damage}; slurmsync uses the last good config instead, from "
            f"{self.config_path}",
        )
        return self.with_release(read_cluster(self.config_path))

    @property
    def cluster_name_if_read(self) -> str:
        return self.cluster.name if "cluster" in vars(self) else ""

    def with_release(self, cluster: Cluster) -> Cluster:
        return cluster._replace(release=find_release(cluster, self.installation)[0])

    def reread_config(self) -> None:
        self.config_path, self.config_damage = self.installation.config_path, ""
        # The first split configs have no key that gives them away.
        cluster = read_cluster(self.config_path)
        self.adopt(cluster._replace(split=cluster.split or self.cluster.split))

    def adopt(self, cluster: Cluster) -> None:
        """Let the rest of the pass use a new config."""
        if (cluster.project, cluster.key_file) != (self.cluster.project, self.cluster.key_file):
            vars(self).pop("google", None)
        vars(self).pop("slurm", None)
        self.cluster = self.with_release(cluster)

    @cached_property
    def slurm(self) -> "Slurm":
        from slurmsync.slurm.commands import Slurm

        return Slurm(self.host, self.cluster, self.deadline, self.settings.command_timeout)

    @cached_property
    def transport(self) -> "Transport":
        from slurmsync.gcp.transport import Transport

        return Transport(self.host, self.deadline, self.settings.request_timeout)

    @cached_property
    def metadata(self) -> "Metadata":
        from slurmsync.reading.role import learn_role

        return learn_role(self.transport, self.cluster, self.settings.role, self.error)

    @cached_property
    def is_standby(self) -> bool:
        """Whether this is a controller, and the other of a pair is in charge. Raises Failure."""
        from slurmsync.reading.role import is_standing_by

        if self.metadata.role != "controller" or not self.cluster.backup_controller:
            return False
        return is_standing_by(self.slurm.ping(), self.transport, self.metadata)

    @cached_property
    def google(self) -> "Google":
        from slurmsync.gcp.client import Google
        from slurmsync.gcp.credentials import Credentials

        credentials = Credentials(self.transport, self.cluster.key_file, self.metadata)
        return Google(self.transport, credentials, self.cluster.project, self.refused)

    @cached_property
    def bucket(self) -> "Bucket | None":
        """The pass's one listing; None if there is no bucket or it cannot be listed."""
        from slurmsync.gcp.bucket import Bucket

        if not self.metadata.bucket_path:
            return None
        try:
            with self.deadline.share(0.2):
                return Bucket(self.google, self.metadata.bucket_path, self._checksums)
        except Failure as failure:
            self.error(FindingKind.GOOGLE, f"cannot list {self.metadata.bucket_path}: {failure}")
            return None
