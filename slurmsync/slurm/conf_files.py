"""Slurm's config as its files have it, or would have it after a change."""

from collections.abc import Mapping
from pathlib import Path

from slurmsync.files import read_if_present
from slurmsync.slurm.exclusions import INCLUDE
from slurmsync.slurm.parse import decode


def read_conf(root: Path, instead: Mapping[str, str | None] = {}) -> dict[Path, str]:
    """The text of `root`, of all that it includes, and of the cloud.conf beside it."""
    texts: dict[Path, str] = {}
    to_read = [root, root.with_name("cloud.conf")]
    while to_read:
        path = to_read.pop(0).resolve()
        if path not in texts:
            text = instead.get(str(path), decode(read_if_present(path) or b""))
            texts[path] = text or ""
            to_read[:0] = [root.parent / name for name in INCLUDE.findall(texts[path])]
    return {path: text for path, text in texts.items() if text}
