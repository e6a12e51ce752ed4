"""The second look: nothing is changed on the strength of one reading, or of an old one."""

from collections.abc import Sequence

from slurmsync.core import confirm
from slurmsync.core.model import Node
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.instances import find_instances

# Slurm has no conditional update, so this bounds how long a change can go unnoticed.
_FRESH_FOR = 1.0


class SecondLook:
    """Reads the cloud again once, and Slurm again whenever its last answer has aged."""

    def __init__(self, context: Context, situation: Situation, steps: Sequence[Step]) -> None:
        self._context = context
        self._read_at: float | None = None
        self._slurm_failure: Failure | None = None
        zones = confirm.zones_to_ask(steps, situation)
        with context.deadline.share(0.5):
            found = find_instances(context.google, context.cluster.name, zones)
        if found.listing.gaps:
            context.report.error(f"cannot look twice at some VMs: {found.listing.problem()}")
        snapshot = situation.snapshot
        self._cloud_unclear = {name: "it has no known zone" for name in zones if not zones[name]}
        self._cloud_unclear |= found.unclear
        machines = {name: vm for name, vm in snapshot.machines.items() if name not in zones}
        self._situation = situation._replace(
            snapshot=snapshot._replace(machines=machines | found.machines)
        )

    def nodes(self) -> dict[str, Node]:
        """Slurm's nodes as they are now. Raises Failure."""
        self._refresh()
        return dict(self._situation.snapshot.nodes)

    def forget(self) -> None:
        self._read_at = None

    def expect(self, nodes: dict[str, Node]) -> None:
        """Take note of our own update without reading it back."""
        snapshot = self._situation.snapshot
        self._situation = self._situation._replace(
            snapshot=snapshot._replace(nodes={**snapshot.nodes, **nodes})
        )

    def confirm(self, steps: Sequence[Step]) -> list[Step]:
        """The steps that still hold. The others are reported as skipped."""
        if not steps:
            return []
        report = self._context.report
        try:
            self._refresh()
        except Failure as failure:
            report.error(f"cannot look twice at Slurm: {failure}")
            report.add(steps, Outcome.SKIPPED, "Slurm could not be read again")
            return []
        kept = confirm.still_wanted(steps, self._situation)
        names = {step.name for step in kept}
        dropped = [step for step in steps if step.name not in names]
        report.add(dropped, Outcome.SKIPPED, "a second look did not confirm it")
        return kept

    def _refresh(self) -> None:
        context, clock = self._context, self._context.host.clock
        if self._slurm_failure:  # Asking a dead controller again would cost 10 s each time.
            raise self._slurm_failure
        if self._read_at is not None and clock.monotonic() - self._read_at < _FRESH_FOR:
            return
        try:
            nodes, unclear = context.slurm.nodes()
        except Failure as failure:
            self._slurm_failure = failure
            raise
        self._read_at = clock.monotonic()
        snapshot = self._situation.snapshot._replace(
            nodes=nodes, unclear=self._cloud_unclear | unclear
        )
        self._situation = self._situation._replace(snapshot=snapshot, now=context.now())
