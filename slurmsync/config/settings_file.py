"""Whether there is a settings file. The defaults apply only where there is plainly none."""

import os
import re
from pathlib import Path

from slurmsync.errors import UsageError

# Other spellings of slurmsync.yaml. An editor's backup, such as slurmsync.yaml.bak, is not one.
_LOOKALIKE = re.compile(
    r"\.?slurm[-_ ]?sync([-_.]?(settings|config))?(\.(yaml|yml|yam|ymal|conf))+(\.txt)?",
    re.IGNORECASE,
)


def is_present(path: Path) -> bool:
    """A link that leads nowhere is present, so that reading it fails."""
    return path.name in _names_beside(path)


def refuse_lookalikes(path: Path) -> None:
    """Such a file may forbid steps that the defaults, or the real file, allow."""
    for name in _names_beside(path):
        if name != path.name and _LOOKALIKE.fullmatch(name.strip()):
            raise UsageError(
                f"{str(path.with_name(name))!r} looks like settings, but only {path.name} is read;"
                f" move its settings to {path.name}, or move it out of that folder"
            )


def _names_beside(path: Path) -> list[str]:
    try:
        return sorted(os.listdir(path.parent))
    except OSError as error:
        raise UsageError(f"{path.parent}: cannot look for {path.name}: {error.strerror}") from None
