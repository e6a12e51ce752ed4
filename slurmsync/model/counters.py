"""The names of the metrics' samples."""

from collections.abc import Sequence


def sample(metric: str, **labels: str) -> str:
    """As the state names it. No label is anybody's free text."""
    return metric + "{" + ",".join(f'{key}="{labels[key]}"' for key in labels) + "}"


def summary_of(metric: str, seconds: Sequence[float]) -> list[tuple[str, float]]:
    """What these durations add to a summary."""
    return [(f"{metric}_sum", sum(seconds)), (f"{metric}_count", len(seconds))] if seconds else []
