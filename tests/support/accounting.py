"""A real slurmdbd on a real MariaDB, for a controller of the tests."""

import os
import signal
import subprocess

from tests.support.isolation import wait_for

CONTROLLER_LINES = (
    "AccountingStorageType=accounting_storage/slurmdbd",
    "AccountingStorageHost=127.0.0.1",
)


class Accounting:
    """Its daemons end with those of `slurm`."""

    def __init__(self, slurm):
        self._slurm, self._folder = slurm, slurm.folder / "accounting"
        self._folder.mkdir()
        self._start_mariadb()
        self._start_slurmdbd()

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

    def _start_slurmdbd(self):
        settings = {
            "AuthType": "auth/none",
            "DbdHost": "localhost",
            "SlurmUser": "root",
            "PidFile": self._folder / "slurmdbd.pid",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StorageUser": "root",
        }
        conf = self._folder / "slurmdbd.conf"  # slurmdbd looks for it beside SLURM_CONF.
        conf.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        conf.chmod(0o600)
        beside = f"SLURM_CONF={self._folder}/slurm.conf"
        self.slurmdbd = self._slurm.daemon("slurmdbd", "env", beside, "slurmdbd", "-D")
        log = self._slurm.folder / "slurmdbd.log"
        wait_for(lambda: " started" in log.read_text(), "slurmdbd", 60)
