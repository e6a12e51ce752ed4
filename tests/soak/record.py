"""What happened in one run, and how runs are summed up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from slurmsync.model.words import count


class Violation(BaseException):
    """Ends a run. Not an Exception, which the pass would catch."""

    def __init__(self, what, names=()):
        super().__init__(f"{what}: {', '.join(names)}" if names else what)
        self.names = names


class Race(NamedTuple):
    side: str
    sent_after: float  # Seconds from the last read, like the next.
    landed_after: float


@dataclass
class Record:
    seed: int
    kind: str = ""
    trace: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    writes: Counter = field(default_factory=Counter)
    accounted: Counter = field(default_factory=Counter)  # Nodes, by how.
    seen_out: int = 0  # Static nodes that were out as `status` ran.
    races: list = field(default_factory=list)
    blind_starts: int = 0
    blind_restarts: int = 0
    passes: int = 0
    passes_to_converge: int = 0
    violation: str = ""
    suspects: tuple = ()

    def failure(self, length):
        """The violation, after the last lines, and earlier ones that name the same nodes."""
        half = (length + 1) // 2
        earlier, last = self.trace[:-half], self.trace[-half:]
        related = [line for line in earlier if not set(self.suspects).isdisjoint(line.split())]
        lines = [*related[-half:], "...", *last]
        return "\n  ".join([f"seed {self.seed}: {self.violation}", *lines]) + "\n"


def summary(records):
    faults = sum((record.faults for record in records), Counter())
    writes = sum((record.writes for record in records), Counter())
    accounted = sum((record.accounted for record in records), Counter())
    races = [race for record in records for race in record.races]
    lines = [f"{number:>9,} {kind}" for kind, number in faults.most_common()]
    lines += [
        f"{count(len(records), 'run')}, {sum(record.passes for record in records):,} passes",
        *(f"{n:>9,} on {kind}" for kind, n in sorted(Counter(r.kind for r in records).items())),
        "writes judged: " + ", ".join(f"{n:,} {action}" for action, n in writes.most_common()),
        "nodes accounted for: " + ", ".join(f"{n:,} {how}" for how, n in accounted.most_common()),
        f"static nodes that `status` had to show as out: {sum(r.seen_out for r in records):,}",
        f"slowest convergence: {max(record.passes_to_converge for record in records)} passes",
        f"Spot VMs started while a person's stop was unreadable: "
        f"{sum(record.blind_starts for record in records):,}",
        f"jobs ended by restarting a controller that did not answer: "
        f"{sum(record.blind_restarts for record in records):,}",
        f"races that no client can close: {len(races):,}",
    ]
    for side in sorted({race.side for race in races}):
        alike = [race for race in races if race.side == side]
        lines.append(
            f"{len(alike):>9,} with {side}: sent at most "
            f"{max(race.sent_after for race in alike):.1f} s after the last read, and took effect "
            f"at most {max(race.landed_after for race in alike):.1f} s after it"
        )
    violations = sum(bool(record.violation) for record in records)
    return "\n".join(
        [*lines, f"{count(faults.total(), 'fault')}, {count(violations, 'violation')}"]
    )
