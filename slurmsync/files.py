"""Files that survive a kill, and that root leaves usable by the cluster's own user."""

import errno
import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path


class Files:
    """Creates files on behalf of the owner of the cluster config."""

    def __init__(self, config: Path) -> None:
        found = (config if config.exists() else config.parent).stat()
        owners = [(found.st_uid, found.st_gid)]
        # A config that root has copied into place must not lock cron's user out.
        with suppress(KeyError):
            owners.append(pwd.getpwnam("slurm")[2:4])
        others = (owner for owner in owners if owner[0] != 0)
        self.owner = next(others, None) if os.geteuid() == 0 else None

    def hand_over(self, target: int | Path) -> None:
        if self.owner is None:
            return
        # NFS may refuse root, and then the file is still better than none.
        with suppress(PermissionError):
            if isinstance(target, int):
                os.fchown(target, *self.owner)
            else:
                os.lchown(target, *self.owner)

    def make_folder(self, path: Path) -> None:
        if path.is_dir():
            return
        self.make_folder(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(0o755)
        self.hand_over(path)

    def open(self, path: Path, flags: int) -> int:
        """Open or create a file in a folder where others may plant links."""
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            fd = _open_or_create(path, flags)
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise OSError(errno.ELOOP, "it is a symbolic link", str(path)) from None
            raise
        found = os.fstat(fd)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
            os.close(fd)
            raise OSError(errno.EINVAL, "it is a hard link or not a plain file", str(path))
        self.hand_over(fd)
        return fd

    def write(self, path: Path, content: bytes, mode: int = 0o600) -> None:
        """Replace a file whole, or not at all."""
        self.make_folder(path.parent)
        _remove_abandoned_drafts(path)
        draft = path.with_name(f".{path.name}.draft-{os.getpid()}")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                self.hand_over(file.fileno())
                os.fchmod(file.fileno(), mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise OSError(error.errno, error.strerror, str(path)) from None


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _open_or_create(path: Path, flags: int) -> int:
    # Under fs.protected_regular even root may not open another user's file in /tmp with O_CREAT.
    with suppress(FileNotFoundError):
        return os.open(path, flags)
    with suppress(FileExistsError):
        return os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o600)
    return os.open(path, flags)


def _remove_abandoned_drafts(path: Path) -> None:
    prefix = f".{path.name}.draft-"
    for name in os.listdir(path.parent):
        if name.startswith(prefix):
            pid = name.removeprefix(prefix)
            if pid == str(os.getpid()) or not Path("/proc", pid).exists():
                path.with_name(name).unlink(missing_ok=True)
