"""Durations, counts and other people's text, as an operator reads and writes them."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `10m` or `1h30m`. Raises ValueError."""
    text = text.replace(" ", "").lower()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[dhms])+", text):
        raise ValueError("a duration such as 90s, 10m or 2h")
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([0-9.]+)([dhms])", text))


def duration(seconds: float) -> str:
    """The two largest units: `45s`, `10m`, `1h30m`."""
    rest = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS.items():
        number, rest = divmod(rest, size)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def relative(moment: float, now: float) -> str:
    return f"in {duration(moment - now)}" if moment > now else f"{duration(now - moment)} ago"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentences(*parts: str) -> str:
    """Each part that is not empty as a sentence. The last full stop is the caller's to add."""

    def with_a_capital(part: str) -> str:
        first_word = part.partition(" ")[0].rstrip(",")
        is_a_name = not first_word.isalpha() or first_word.startswith("slurm")
        return part if is_a_name else part[0].upper() + part[1:]

    return ". ".join(with_a_capital(part) for part in parts if part)


def printable(text: str) -> str:
    """Escape line breaks, terminal controls and undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
