"""The release of the cluster's own scripts, and the conventions that follow from it."""

from typing import NamedTuple

FIRST_SPLIT, LATEST = 39, 95  # Of Cluster Toolkit's 1.x. Later ones count as the latest.


class Release(NamedTuple):
    """The minor versions that it may be. Where they differ, the newest counts."""

    oldest: int = FIRST_SPLIT
    newest: int = LATEST

    def __str__(self) -> str:
        if not self.split:
            return f"slurm-gcp, or Cluster Toolkit before v1.{FIRST_SPLIT}"
        end = "" if self.oldest == self.newest else f" to v1.{self.newest}"
        return f"Cluster Toolkit v1.{self.oldest}{' or later' if self.newest == LATEST else end}"

    @property
    def split(self) -> bool:
        """Its bucket has a file for each partition and nodeset."""
        return self.newest >= FIRST_SPLIT

    @property
    def logins_are_nodes(self) -> bool:
        """They run slurmd rather than sackd, and have a partition."""
        return self.newest <= 40

    @property
    def has_private_data(self) -> bool:
        return self.newest >= 42

    @property
    def saves_munge_mount(self) -> bool:
        return self.newest <= 47

    @property
    def sets_timeouts(self) -> bool:
        return self.newest >= 63

    @property
    def follows_slurm(self) -> bool:
        """Its files change form with Slurm 25.05. Earlier ones write the same for any Slurm."""
        return self.newest >= 77

    @property
    def has_host_repair(self) -> bool:
        return self.newest >= 80

    def types_gpus(self, since_25_05: bool) -> bool:
        return since_25_05 if self.follows_slurm else self.newest >= 63


SINGLE_FILE = Release(0, 0)
