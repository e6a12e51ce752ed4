"""Has Slurm's own parser read the rendered files, before any of them is installed."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from slurmsync.errors import Failure
from slurmsync.slurm.commands import Slurm


def check_syntax(slurm: Slurm, contents: Mapping[str, str], folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="slurmsync-") as name:
        stage = Path(name)
        for file in contents.keys() & {"slurm.conf", "cloud.conf"}:
            content = contents[file].replace(f"{folder}/cloud.conf", f"{stage}/cloud.conf")
            (stage / file).write_text(content, errors="surrogateescape")
        for other in folder.glob("*"):  # The site's own includes.
            if not (stage / other.name).exists():
                (stage / other.name).symlink_to(other)
        try:
            slurm.parse_conf(stage / "slurm.conf")
        except Failure as failure:
            problem = str(failure).replace(f"{stage}/", "")
            raise Failure(f"Slurm rejects the rendered files: {problem}") from None
