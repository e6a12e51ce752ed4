"""Has Slurm's own parser read the rendered files, before any of them is installed."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from slurmsync.errors import Failure
from slurmsync.model import harmless
from slurmsync.slurm.commands import Slurm
from slurmsync.slurm.complaints import UNKNOWN_KEY

_READ_BY_COMMANDS = ("slurm.conf", "cloud.conf")
_MOST_PLACES = 5


def check_syntax(slurm: Slurm, contents: Mapping[str, str], folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="slurmsync-") as name:
        stage = Path(name)
        for file in contents.keys() & _READ_BY_COMMANDS:
            content = contents[file].replace(f"{folder}/cloud.conf", f"{stage}/cloud.conf")
            (stage / file).write_text(content, errors="surrogateescape")
        for other in folder.glob("*"):  # The site's own includes.
            if not (stage / other.name).exists():
                (stage / other.name).symlink_to(other)
        try:
            slurm.parse_conf(stage / "slurm.conf")
        except Failure as failure:
            problem = str(failure).replace(f"{stage}/", "")
            problem = problem.replace(UNKNOWN_KEY, UNKNOWN_KEY + _where_it_may_be(contents))
            raise Failure(f"Slurm rejects the rendered files: {problem}") from None


def _where_it_may_be(contents: Mapping[str, str]) -> str:
    """Slurm gives no line for an unknown key, and the key itself may be half of a password."""
    places = [
        harmless.place_of(file, number, line)
        for file in _READ_BY_COMMANDS
        for number, line in enumerate(contents.get(file, "").split("\n"), 1)
        if harmless.has_unknown_key(line)
    ]
    return f", probably in {' or '.join(places[:_MOST_PLACES])}" if places else ""
