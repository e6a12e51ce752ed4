"""The course of a period, as a small bar chart in text."""

from collections.abc import Sequence
from math import ceil

from slurmsync.features.report.hours import HOUR, Period, Span

MOST_BARS = 62
_DAY = 24 * HOUR
_STEPS = (60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)
_ROWS = 4
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Course:
    """The node-hours lost in each step of a period. The last step may be shorter."""

    def __init__(self, period: Period) -> None:
        length = period.until - period.since
        whole_days = ceil(length / MOST_BARS / _DAY) * _DAY
        self.step = next((step for step in _STEPS if step * MOST_BARS >= length), whole_days)
        self.node_hours = [0.0] * ceil(length / self.step)
        self._since = period.since

    def add(self, span: Span, nodes: int = 1) -> None:
        """The span lies within the period."""
        start, end = span.start - self._since, span.end - self._since
        index = int(start // self.step)
        while start < end:
            edge = min(end, (index + 1) * self.step)
            self.node_hours[index] += (edge - start) * nodes / HOUR
            start, index = edge, index + 1


def bars(values: Sequence[float]) -> list[str]:
    """The rows, from the top. Any loss at all shows, however small beside the largest."""
    highest = max(values) or 1
    heights = [ceil(value / highest * _ROWS * 8) for value in values]
    width = min(3, MOST_BARS // len(values))
    return [
        "".join(_EIGHTHS[max(0, min(8, height - row * 8))] * width for height in heights)
        for row in reversed(range(_ROWS))
    ]
