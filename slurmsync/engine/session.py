"""One run of a command: its readers, state and report, and the way from a decision to its end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from slurmsync.config.installation import find_installation
from slurmsync.engine.features import STATES
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.report import Report
from slurmsync.errors import Failure, UsageError
from slurmsync.files import Files
from slurmsync.gcp.state import Learned
from slurmsync.host import Host
from slurmsync.log import log
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.observation import Observation
from slurmsync.model.step import Result
from slurmsync.reading.readers import Readers
from slurmsync.state.folder import StateFolder
from slurmsync.state.parts import Parts
from slurmsync.state.shared_folder import shared_folder, slurm_conf_path

_WORK = {
    "nodes": "check or recover any node",
    "scripts": "update the cluster's scripts",
    "reconfigure": "apply the cluster config",
    "interrupted reconfigure": "finish applying the cluster config",
    "jobs": "look after interrupted jobs",
    "holds": "protect the nodes on hold",
    "placement": "clean up placement policies",
    "maintenance": "prepare for host maintenance",
    "checks": "run the checks of nodes",
    "deletes": "verify the suspend program's deletes",
    "groups": "clean up instance groups",
    "topology": "update Slurm's topology",
}


def _work_of(duty: str) -> str:
    return _WORK.get(duty, f"do its work on {duty}")


class Options(NamedTuple):
    config: str | None = None
    settings: str | None = None
    dry_run: bool = False
    release_brake: bool = False
    record: str | None = None
    despite_shadow: bool = False
    is_a_command: bool = False  # Rather than a pass.
    tells_all: bool = False  # Somebody is looking, so findings that stand are shown too.


class Session:
    """No duty is given this. A dry run ends here and in the executor: nothing is saved or sent.

    A shadow's passes are dry runs that save a state of their own.
    """

    def __init__(self, host: Host, options: Options) -> None:
        self.options = options
        self.installation = find_installation(options.config, options.settings, host.environ)
        if options.despite_shadow:
            in_charge = self.installation.settings._replace(shadow=False)
            self.installation = self.installation._replace(settings=in_charge)
        self.settings = self.installation.settings
        self.dry_run = options.dry_run or self.settings.shadow
        self.report = Report()
        self.readers = Readers(
            host, self.installation, self.report.find, lambda: self.state.store.memory.of(Learned)
        )
        self.state = StateFolder(
            self.installation, Files(self.installation.config_path), STATES, self._shared_folder
        )
        self.began = self.readers.now()

    def _shared_folder(self) -> Path | None:
        try:
            cluster = self.readers.cluster
        except UsageError:  # A pause must work without the config.
            cluster = Cluster("", {})
        conf = slurm_conf_path(cluster, self.readers.host.environ)
        return shared_folder(conf, bool(cluster.backup_controller))

    @property
    def memory(self) -> Parts:
        memory = self.state.store.memory
        if self.state.store.problem:
            self.report.error(FindingKind.FILES, self.state.store.problem)
        return memory

    def knowledge(self) -> Knowledge:
        """What every duty's reading starts from."""
        from slurmsync.gate.stray_settings import with_stray_entries

        readers, memory = self.readers, self.memory
        holds, problem = self.state.holds.read()
        if problem:
            self.report.error(FindingKind.FILES, problem)
        seen = Observation(
            readers.cluster,
            with_stray_entries(self.settings, readers.cluster),
            readers.now(),
            readers.skew,
            holds,
            release_brake=self.options.release_brake,
            is_asked=self.options.is_a_command,
        )
        return Knowledge(seen, memory)

    def act(self, decision: Decision, known: Knowledge | None = None) -> list[Result]:
        """Remember what the decision says, and carry it out."""
        memory = self.state.store.memory = self.memory.replace(*decision.states)
        return self.carry_out(decision, known._replace(memory=memory) if known else None)

    def carry_out(
        self, decision: Decision, known: Knowledge | None, record: str = ""
    ) -> list[Result]:
        """`record` names the file in which the decision is saved, if any."""
        for finding in decision.findings:
            self.report.find(finding)
        if self.dry_run:
            self.report.diffs.update(decision.diffs)
        else:
            self.report.add(decision.results)
            self.tell(decision.notes, decision.results)
        if not decision.steps:
            return []
        from slurmsync.engine.executor import Executor

        executor = Executor(
            self.readers, self.state, self.report, known or self.knowledge(), record
        )
        return executor.take(decision.steps, self.dry_run)

    def tell(self, notes: Sequence[Note], outcomes: Sequence[Result] = ()) -> None:
        """Put in the journal what needed no sending."""
        if not (notes or outcomes):
            return
        from slurmsync.state import lines

        now = self.readers.now()
        entries = lines.of_results(outcomes, now)
        for note in notes:
            entries += lines.of_note(note, now)
            if note.warning:
                log.warning("%s", note.warning)
        self.report.saves("the journal", self.state.journal.append, entries)

    @contextmanager
    def duty(self, duty: str) -> Iterator[None]:
        """One that fails stops no other."""
        report = self.report
        report.duty = duty
        entries = len(report.entries)
        try:
            yield
        except UsageError:
            raise
        except (Failure, OSError) as failure:
            about = failure.about if isinstance(failure, Failure) else FindingKind.DUTY
            text = f"slurmsync cannot {_work_of(duty)}: {failure}"
            report.find(Finding(about, text, is_error=True, cause=f"{duty}: {failure}"))
        except Exception as error:
            log.debug("%s raised:", duty, exc_info=True)
            text = f"cannot {_work_of(duty)}, because of a bug in slurmsync: {error!r}"
            report.error(FindingKind.BUG, text)
        report.duty = None
        if len(report.entries) > entries:  # So that a kill in a later duty forgets nothing done.
            self.save()

    def save(self, edit: Callable[[Parts], Parts] | None = None) -> bool:
        return self.options.dry_run or self.report.saves("the state", self.state.store.save, edit)
