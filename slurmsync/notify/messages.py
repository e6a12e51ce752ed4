"""A finding as a message for a chat."""

import re

from slurmsync.model.finding import TERMS
from slurmsync.model.hostlists import compress
from slurmsync.model.words import printable
from slurmsync.notify import findings
from slurmsync.notify.findings import News, Turn
from slurmsync.notify.state import OpenFinding

# Chats read <...> as a mention or a link even in a block of code, and a backtick ends the block.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "`": '"', "@": "@\u200b", "&": "&\u200b"})
_LONGEST = 3000  # Google Chat takes 4,096 characters.


def message(news: News, cluster: str, host: str, now: float) -> dict[str, object]:
    row, is_over = news.row, news.turn is Turn.CLOSE
    severity = "" if is_over else f" ({row.severity.value})"
    lines = [
        f"slurmsync on {host.translate(_INERT)}: {findings.headline(news, now)}{severity}",
        f"```\n{printable(findings.cause_of(row))[:_LONGEST].translate(_INERT)}\n```",
        *([] if is_over else [f"{row.cure}.{_for_the_others(row)}"]),
    ]
    finding = findings.as_json(news.id, row) | {"nodes": compress(row.names)}
    del finding["names"]
    more = {"event": news.turn.value, "cluster": cluster, "host": host, "time": now}
    return {"text": "\n".join(lines), **more, "finding": finding}


def _for_the_others(row: OpenFinding) -> str:
    takes_one_name = re.search(r"\b(NODE|JOBID)(?![A-Z])", TERMS[row.about].cure)
    return " Do the same for the others." if takes_one_name and len(row.names) > 1 else ""
