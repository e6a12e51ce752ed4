"""A real slurmdbd on a real MariaDB, for a controller of the tests."""

import os
import shutil
import signal
import subprocess

from tests.support.isolation import wait_for

CONTROLLER_LINES = (
    "AccountingStorageType=accounting_storage/slurmdbd",
    "AccountingStorageHost=127.0.0.1",
)


class Accounting:
    """Its daemons end with those of `slurm`."""

    def __init__(self, slurm, **changes):
        """`changes` amend slurmdbd.conf."""
        self._slurm, self._folder = slurm, slurm.folder / "accounting"
        self._folder.mkdir()
        self._start_mariadb()
        self._start_slurmdbd(changes)

    def stall(self):
        os.kill(self.slurmdbd.pid, signal.SIGSTOP)

    def go_on(self):
        os.kill(self.slurmdbd.pid, signal.SIGCONT)

    def stop(self):
        self.slurmdbd.kill()
        self.slurmdbd.wait()

    def _start_mariadb(self):
        folder, share = self._folder, self._slurm.bin.parent / "root/usr/share/mariadb"
        (folder / "data").mkdir()
        server = ["mariadbd", "--no-defaults", "--user=root", f"--datadir={folder}/data"]
        server += [f"--tmpdir={folder}", f"--lc-messages-dir={share}", "--innodb-log-file-size=4M"]
        scripts = [share / f"mariadb_system_tables{part}.sql" for part in ("", "_data")]
        sql = "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket=NULL;\n"
        sql += "".join(script.read_text() for script in scripts)
        bootstrap = [*server, "--bootstrap"]
        subprocess.run(bootstrap, input=sql.encode(), env=self._slurm.env, check=True)
        server += ["--bind-address=127.0.0.1", "--innodb-snapshot-isolation=OFF"]
        self._slurm.daemon("mariadbd", *server, f"--socket={folder}/socket")
        wait_for((folder / "socket").exists, "MariaDB")

    def _start_slurmdbd(self, changes):
        settings = {
            "AuthType": "auth/none",
            "DbdHost": "localhost",
            "SlurmUser": "root",
            "PidFile": self._folder / "slurmdbd.pid",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StorageUser": "root",
        } | changes
        conf = self._folder / "slurmdbd.conf"  # slurmdbd looks for it beside SLURM_CONF.
        conf.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        conf.chmod(0o600)
        shutil.chown(conf, settings["SlurmUser"])
        beside = f"SLURM_CONF={self._folder}/slurm.conf"
        self.slurmdbd = self._slurm.daemon("slurmdbd", "env", beside, "slurmdbd", "-D")
        log = self._slurm.folder / "slurmdbd.log"
        wait_for(lambda: " started" in log.read_text(), "slurmdbd", 60)


def with_sacct(site, slurm):
    """The unpacked Slurm has no sacct in its `bin`, so that runs through its own loader."""
    (folder := site.folder.parent / "bin").mkdir()
    for program in slurm.bin.iterdir():
        (folder / program.name).symlink_to(program)
    if not (folder / "sacct").exists():
        root = slurm.bin.parent / "root/usr"
        (loader,) = root.glob("lib/*-linux-gnu/ld-linux*.so.*")
        libraries = f"{loader.parent}/slurm-wlm:{loader.parent}"
        script = f'#!/bin/sh\nexec {loader} --library-path {libraries} {root}/bin/sacct "$@"\n'
        (folder / "sacct").write_text(script)
        (folder / "sacct").chmod(0o755)
    site.configure(slurm_bin_dir=str(folder))
    slurm.path = f"{folder}:{slurm.path}"
