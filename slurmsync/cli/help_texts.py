"""What `--help` says of slurmsync and of each command. Every line fits 80 columns."""

EPILOG = """exit status:
  0  done, or another pass is running
  1  something failed or could not be read, or steps were held back for
     touching too many nodes at once
  2  a mistake in the command line, the config or the settings"""

COMMANDS = {
    "everyday commands": {
        "status": "show what needs a person, and how many nodes are up",
        "explain": "show why a node is in its state, and what happens next",
        "jobs": "list the jobs that lost a node, and whether they ran again",
        "history": "list what slurmsync did, and why",
        "replace": "give nodes new VMs, without ending any job",
        "pause": "emergency stop: slurmsync changes nothing until `unpause`",
        "unpause": "end the pause",
    },
    "getting started": {
        "demo": "watch slurmsync repair a made-up cluster; needs no cloud",
        "doctor": "check the installation, and say how to fix what is wrong",
        "trial": "compare slurmsync in shadow mode with the original script",
    },
    "other commands": {
        "report": "show a period's availability, its outages and their cost",
        "hold": "drain nodes and keep slurmsync off them while you work",
        "release": "end a hold",
        "retry": "try failed nodes again now, once you have fixed the cause",
        "wait": "wait until nodes are up, gone or replaced",
        "watch": "keep running, with a pass every minute and after a preemption",
        "replay": "show what a recorded pass decided, on any machine",
        "hand-back": "undo slurmsync's drains and reservations, to switch back",
        "completion": "print a script for tab completion in bash or zsh",
    },
}

# By command: the words after its name, and what they do. The most usual come first.
_EXAMPLES = {
    "explain": {"c-gpu-3": "its Slurm state, its VM, and its recent history"},
    "jobs": {
        "": "every job that lost a node in the last 7 days",
        "812": "why job 812 was requeued, or why it is pending",
    },
    "history": {
        "": "everything in the last day",
        "c-gpu-3 --since 7d": "one node's last week",
        "--action delete": "the VMs that were deleted",
    },
    "replace": {
        "c-gpu-3": "one node, once its jobs end",
        "--outdated --dry-run": "which nodes have an old template",
        "--outdated": "replace those, a few at a time",
    },
    "pause": {"--why 'network outage'": "until `slurmsync unpause`", "--for 2h": "for two hours"},
    "demo": {
        "": "the whole story",
        "status": "run a command on the made-up cluster",
        "explain demo-spot-1": "also: jobs, history and report",
        "--after 1 jobs 2": "as things stood after the first pass",
        "--after 0 --dry-run": "what the first pass would do",
    },
    "report": {"": "the last 7 days", "--since 30d": "the last 30 days"},
    "hold": {"c-gpu-3 --for 2h --why 'testing a GPU'": "for two hours"},
    "release": {"c-gpu-3": "one node", "--all": "every hold"},
    "retry": {"gpu": "the nodeset gpu", "--all": "every node"},
    "wait": {"c-gpu-[0-3]": "until they are up", "gpu --until replaced": "until all have new VMs"},
}


def overview() -> str:
    lines = [
        "Keep Slurm's nodes and their Google Cloud VMs in step, and repair failed nodes.",
        "With no command, run one pass: compare Slurm with the VMs and fix what differs.",
        "For a command's options and examples: slurmsync COMMAND --help",
    ]
    for title, commands in COMMANDS.items():
        lines += ["", f"{title}:"]
        lines += [f"  {name:<12}{summary}" for name, summary in commands.items()]
    return "\n".join(lines)


def description_of(command: str) -> str:
    summary = next(each[command] for each in COMMANDS.values() if command in each)
    lines = [f"{summary[0].upper()}{summary[1:]}."]
    examples = _EXAMPLES.get(command, {})
    if examples:
        width = max(map(len, examples))
        lines += ["", "examples:"]
        lines += [
            f"  slurmsync {command} {words:<{width}}  # {effect}"
            for words, effect in examples.items()
        ]
    return "\n".join(lines)
