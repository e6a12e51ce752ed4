"""What a command of Slurm's said as it failed, without what it quotes of Slurm's files.

Every command reads slurm.conf first, and dies quoting a line that it cannot parse.
"""

import re
from pathlib import Path

from slurmsync.model import harmless
from slurmsync.slurm.parse import decode

NO_ASSOCIATION = "Invalid account or account/partition combination"
UNKNOWN_KEY = "a key is unknown to Slurm"
_CANNOT_START = re.compile(r"\bfatal: |\bPars(e|ing) error")
_PLACE = re.compile(r"^[^\n\"]*Parse error in file (/.*?) line ([0-9]+):", re.MULTILINE)
# Only words with an inner capital, since "Default" or "File" may just begin a sentence.
_KEY = re.compile(r"\b[A-Z][a-z]*[A-Z]\w*|(?<=for )[A-Z]\w+")
# Slurm's words that hold nobody's text.
_PHRASES = re.compile(
    r"Unable to process configuration file|Could not establish a configuration source"
    r"|failed to initialize \w+ plugin|is not a valid number|Bad value|Invalid user"
    r"|No such file or directory|Permission denied|needs to be specified"
)


def complaint(stdout: bytes, stderr: bytes) -> str:
    said = decode(stderr.strip() or stdout[:300])
    if _CANNOT_START.search(said) or _quotes_a_secret_key(said):
        return _without_quotations(said)
    return " ".join(said.split())[-300:]


def adding_association(user: str) -> str:
    """The command that cures NO_ASSOCIATION."""
    return f"sacctmgr -i add user {user} account=root"


def _quotes_a_secret_key(said: str) -> bool:
    keys = filter(harmless.is_slurm_key, re.findall(r"\b([A-Z]\w+)=", said))
    return not all(map(harmless.is_harmless_slurm_key, keys))


def _without_quotations(said: str) -> str:
    parts = [f"cannot parse {_place(path, int(number))}" for path, number in _PLACE.findall(said)]
    if "unrecognized key" in said:
        parts.append(UNKNOWN_KEY)
    parts += (f"see {key}" for key in _KEY.findall(said) if harmless.is_slurm_key(key))
    parts += _PHRASES.findall(said)
    parts.append("Slurm's own words may quote a password, and are left out")
    return "; ".join(dict.fromkeys(parts))


def _place(path: str, number: int) -> str:
    try:
        line = decode(Path(path).read_bytes()).split("\n")[number - 1]
    except (OSError, IndexError):
        line = ""
    return harmless.place_of(path, number, line)
