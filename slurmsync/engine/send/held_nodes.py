"""Puts the nodes that are held right now into Slurm's files, whose exclusions alone last."""

import os
from contextlib import suppress
from pathlib import Path

from slurmsync.engine.send.writers import Writers
from slurmsync.features.holds import rules as holds
from slurmsync.features.holds.state import HoldsState
from slurmsync.features.reconfigure.render.layout import layout_in
from slurmsync.locks import try_lock
from slurmsync.model import hostlists
from slurmsync.model.error import Error
from slurmsync.slurm import exclusions
from slurmsync.slurm.conf_files import read_conf


def write(writers: Writers, path: Path, root: Path) -> Error | None:
    with try_lock(writers.state.path / "reconfigure.lock", writers.files) as locked:
        if locked is None:
            return Error("another run is reconfiguring")
        if path not in (texts := read_conf(root)):
            return Error("Slurm's config no longer includes it")
        was, text = path.stat(), _with_them(writers, texts, path)
        writers.files.write(path, text.encode(errors="surrogateescape"), was.st_mode & 0o7777)
        with suppress(PermissionError):
            os.chown(path, was.st_uid, was.st_gid)
    return None


def added_to(writers: Writers, contents: dict[str, str | None]) -> dict[str, str | None]:
    """For the files of a change, in whichever direction it goes."""
    confs = [Path(path) for path in contents if path.endswith(("/slurm.conf", "/cloud.conf"))]
    texts = read_conf(confs[0].with_name("slurm.conf"), contents) if confs else {}
    if (path := exclusions.where(texts)) is None or str(path) not in contents:
        return contents
    return contents | {str(path): _with_them(writers, texts, path)}


def _with_them(writers: Writers, texts: dict[Path, str], path: Path) -> str:
    readers, (own, _) = writers.readers, exclusions.split(texts[path]) or ("", "")
    in_force = writers.state.holds.read()[0].in_force(readers.now(), readers.skew)
    held = holds.held(in_force.holds, readers.cluster)
    held.update(writers.state.store.memory.of(HoldsState).in_repair)
    held -= holds.names_in(own, readers.cluster)
    # Slurm calls the list invalid if it has a node that the files do not define.
    added = hostlists.compress(held.intersection(layout_in(texts.values()).nodes))
    return exclusions.with_added(texts[path], added)
