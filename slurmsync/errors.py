"""The two ways in which a command goes wrong, one for each failing exit status."""

from slurmsync.core.model.faults import Error, Fault


class Failure(Exception):
    """Something could not be read or done. Exit status 1."""

    code = ""
    fault = Fault.PASSING

    @property
    def error(self) -> Error:
        return Error(str(self), self.code, self.fault)


class UsageError(Exception):
    """An argument, the cluster's config or a setting is wrong. Exit status 2."""
