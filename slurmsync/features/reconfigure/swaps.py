"""What would have to change for a file to be as wanted."""

import os
from pathlib import Path

from slurmsync.files import read_if_present
from slurmsync.model.orders import Swap
from slurmsync.slurm import parse


def swap_for(path: Path, content: str, mode: int, link: str = "") -> Swap | None:
    """None if the file is already as wanted."""
    link_path = path.with_name(link) if link else None
    link = str(link_path) if link_path and not os.path.lexists(link_path) else ""
    path = path.resolve()  # A site's own link to a file elsewhere stays a link.
    old = read_if_present(path)
    if old is None:
        return Swap(str(path), content, mode, link=link)
    old_content = parse.decode(old)
    old_mode = path.stat().st_mode & 0o7777
    if old_content == content and old_mode == mode and not link:
        return None
    return Swap(str(path), content, mode, old_content, old_mode, link)
