"""The commands of Slurm's that slurmsync's messages give, found in its source."""

import ast
import re

from tests.support.site import ROOT

VALUE = "{}"  # Stands for whatever an f-string puts in.
_COMMAND = r"(?:sudo )?(?:scontrol|scancel|sacctmgr|sinfo|squeue|sacct)\b[^`]*"


def slurm_commands():
    """Those in backticks, and those that are a whole f-string, to be put in backticks later."""
    found = set()
    for path in (ROOT / "slurmsync").rglob("*.py"):
        if "emulator" not in path.parts:
            for text in _strings(ast.parse(path.read_text())):
                found.update(re.findall(f"`({_COMMAND})`", text))
                if VALUE in text and re.fullmatch(_COMMAND, text):
                    found.add(text)
    return sorted({command.removeprefix("sudo ") for command in found})


def _strings(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(each.value if _is_text(each) else VALUE for each in node.values)
    elif _is_text(node):
        yield node.value
    elif not (isinstance(node, ast.Expr) and _is_text(node.value)):  # That is a docstring.
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
