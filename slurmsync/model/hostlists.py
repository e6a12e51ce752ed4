"""Node names, and Slurm's short form for many of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import prod

import hostlist

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
# Slurm overflows on longer numbers, and reads a padded one differently inside a range.
_NUMBERED = re.compile(r"(.*[^0-9])(0|[1-9][0-9]{0,8})")
_PART = re.compile(r"(?:[^,\[]|\[[^\[\]]*\])+")
MOST_NAMES = 200_000
_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 131,072 bytes.
_LONGEST_RANGE = 50_000  # Slurm refuses more than 65,536 hosts in one.


def is_safe_name(name: str) -> bool:
    """Whether Slurm reads this as one node, rather than as a list, a range or `all`."""
    return _NAME.fullmatch(name) is not None and name.lower() != "all"


def compress(names: Iterable[str]) -> str:
    """A hostlist with ranges on the last number only.

    The library's own may hold `n[0-1]-0`, which Slurm 22.05 refuses.
    """
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    alone = set()
    for name in names:
        if is_safe_name(name) and (numbered := _NUMBERED.fullmatch(name)):
            numbers[numbered[1]].add(int(numbered[2]))
        else:
            alone.add(name)
    return ",".join(sorted([*(prefix + _ranges(numbers[prefix]) for prefix in numbers), *alone]))


def _ranges(numbers: set[int]) -> str:
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    text = ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
    return f"[{text}]" if len(numbers) > 1 else text


def expand(text: str) -> list[str]:
    """Raises ValueError for anything but a hostlist, and at once for one that is too large."""
    shown = repr(text if len(text) < 80 else text[:77] + "...")
    text = text.strip()
    if not text.isprintable():  # At a line break, the library drops names or recurses for ever.
        raise ValueError(f"{shown} is not a hostlist: it has a line break or a control character")
    size = 0
    for part in _PART.findall(text):
        lists = [ranges.split(",") for ranges in re.findall(r"\[([^\[\]]*)\]", part)]
        if len(re.sub(r"\[[^\[\]]*\]", "#", part)) > 253 or re.search(r"[0-9]{19}", part):
            raise ValueError(f"{shown} is not a hostlist: a name or number in it is too long")
        size += prod(sum(map(_length, ranges)) for ranges in lists)
    if size > MOST_NAMES:
        raise ValueError(f"{shown} names more than {MOST_NAMES:,} nodes")
    try:
        names: list[str] = hostlist.expand_hostlist(text)
    except hostlist.BadHostlist as error:
        raise ValueError(f"{shown} is not a hostlist: {error}") from None
    return names


def _length(numbers: str) -> int:
    ends = re.fullmatch(r"([0-9]+)-([0-9]+)", numbers)
    return max(1, int(ends[2]) - int(ends[1]) + 1) if ends else 1


def split(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Runs of names whose hostlist fits one command-line argument."""
    fits = len(names) <= _LONGEST_RANGE and (
        sum(len(name) + 1 for name in names) <= _LONGEST_ARGUMENT
        or len(compress(names)) <= _LONGEST_ARGUMENT
    )
    if fits:
        yield names
    else:
        yield from split(names[: len(names) // 2])
        yield from split(names[len(names) // 2 :])


def abridge(names: Iterable[str], width: int) -> str:
    """A hostlist of about that width. If it is cut short, that is at a comma, and it is counted."""
    names = set(names)
    text = compress(names)
    if len(text) <= width or len(names) == 1:
        return text
    tail = f" ({len(names):,})"
    head = text[: max(0, width - len(tail) - 4)]
    last_break = max(head.rfind(","), head.rfind("["))
    first_prefix = re.split(r"[0-9]*[,\[]", text)[0]
    kept = text[: last_break + 1] or first_prefix
    closing = "]" * (kept.count("[") - kept.count("]"))
    return f"{kept}...{closing}{tail}"
