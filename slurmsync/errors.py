"""The two ways in which a command goes wrong, one for each failing exit status."""

from slurmsync.model.error import Error, ErrorKind
from slurmsync.model.finding import FindingKind


class Failure(Exception):
    """Something could not be read or done. Exit status 1."""

    code = ""
    fault = ErrorKind.PASSING
    about = FindingKind.DUTY

    def within(self, words: str) -> "Failure":
        """The same trouble, with what it prevented in front."""
        outer = Failure(f"{words} {self}")
        outer.about = self.about
        return outer

    @property
    def error(self) -> Error:
        return Error(str(self), self.code, self.fault)


class SlurmFailure(Failure):
    about = FindingKind.SLURM


class NoAnswer(Failure):
    """A daemon was not back in time. It may only be slow."""


class UsageError(Exception):
    """An argument, the cluster's config or a setting is wrong. Exit status 2."""
