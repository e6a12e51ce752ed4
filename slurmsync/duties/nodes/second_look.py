"""The second look: nothing is changed on the strength of one reading, or of an old one."""

from collections.abc import Sequence

from slurmsync.core import confirm
from slurmsync.core.closures import recognise_drains
from slurmsync.core.model import Machine, Node, NodeStatus
from slurmsync.core.plan import judge
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Outcome, Step, group
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.instances import Inventory, find_instances
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.tpus import list_tpus

# Slurm has no conditional update, so this bounds how long a change can go unnoticed.
_FRESH_FOR = 1.0


class SecondLook:
    """Reads the cloud again once, and Slurm again whenever its last answer has aged."""

    def __init__(self, context: Context, situation: Situation, steps: Sequence[Step]) -> None:
        self._context = context
        self._read_at: float | None = None
        self._slurm_failure: Failure | None = None
        ask = confirm.questions(steps, situation)
        found = Inventory({}, {}, Listing())
        if any(ask):
            with context.deadline.share(0.5):
                found = _find_machines(context, ask)
        self._cloud_unclear = found.unclear
        snapshot, asked = situation.snapshot, ask.vms.keys() | ask.tpus.keys()
        machines = {name: vm for name, vm in snapshot.machines.items() if name not in asked}
        self._situation = situation._replace(
            snapshot=snapshot._replace(machines=machines | found.machines)
        )

    def nodes(self) -> dict[str, Node]:
        """Slurm's nodes as they are now. Raises Failure."""
        self._refresh()
        return dict(self._situation.snapshot.nodes)

    def machine(self, name: str) -> Machine | None:
        return self._situation.snapshot.machines.get(name)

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
            report.add(steps, Outcome.SKIPPED, "there was no second look")
            return []
        self._situation = self._situation._replace(holds=self._context.holds())
        kept = confirm.still_wanted(steps, self._situation)
        names = {step.name for step in kept}
        dropped = (step for step in steps if step.name not in names)
        for now, alike in group(dropped, lambda step: judge(step.name, self._situation)).items():
            same = now.status.value == alike[0].topic
            found = "its node or machine is not as planned" if same else now.why
            report.add(alike, Outcome.SKIPPED, f"at a second look, {found}")
            if now.status is NodeStatus.unknown:
                report.notice(f"unknown: {now.why}", (step.name for step in alike))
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
        nodes |= recognise_drains(nodes, context.memory.drained)
        snapshot = self._situation.snapshot._replace(
            nodes=nodes, unclear=self._cloud_unclear | unclear
        )
        self._situation = self._situation._replace(snapshot=snapshot, now=context.now())


def _find_machines(context: Context, ask: confirm.Questions) -> Inventory:
    found = find_instances(context.google, context.cluster.name, ask.vms, ask.members)
    tpus = list_tpus(context.google, context.cluster, sorted({z[0] for z in ask.tpus.values()}))
    found.merge(tpus)
    for name, zones in (ask.vms | ask.tpus).items():
        if not zones or (name in ask.tpus and zones[0] in tpus.listing.gaps):
            found.unclear[name] = "its machine could not be looked up"
    for listing in (found.listing, tpus.listing):
        if listing.gaps:
            context.report.error(f"cannot look twice at some machines: {listing.problem()}")
    return found
