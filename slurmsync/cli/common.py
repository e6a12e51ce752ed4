"""What the commands around a pass share: their session, and their NODES argument."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from slurmsync.config.settings import did_you_mean
from slurmsync.engine.nodes.read import look_at_both_sides
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.session import Options, Session
from slurmsync.errors import UsageError
from slurmsync.host import Host
from slurmsync.log import to_console
from slurmsync.model import hostlists
from slurmsync.model.cluster import Kind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import ALL
from slurmsync.reading.reservations import read_reservations_early


@contextmanager
def open_session(
    arguments: Namespace, host: Host, *, read_only: bool = True, despite_shadow: bool = False
) -> Iterator[Session]:
    """Takes no lock. The command says what went wrong itself, so the log is shown on request."""
    debug, traces = arguments.debug, arguments.trace_api
    details = to_console(actions=False, debug=debug, traces=traces, keep_stdout=True)
    with details if debug or traces else nullcontext():
        options = Options(
            arguments.config, arguments.settings, dry_run=read_only, is_a_command=True
        )
        session = Session(host, options._replace(despite_shadow=despite_shadow))
        if session.dry_run and not read_only:
            raise UsageError(
                "slurmsync runs in shadow mode here (`shadow: true`) and changes nothing, so "
                f"{arguments.command} would have no effect"
            )
        yield session


def names_in(session: Session, words: Sequence[str]) -> list[str]:
    """Each word is a nodeset or a hostlist."""
    cluster, names = session.readers.cluster, list[str]()
    for word in words:
        if (nodeset := cluster.nodesets.get(word)) is None:
            try:
                names += (name.partition(".")[0] for name in hostlists.expand(word))
            except ValueError as error:
                raise UsageError(str(error)) from None
        elif nodeset.kind is Kind.DYN:
            registered = session.readers.slurm.nodes().nodes
            names += (name for name in registered if cluster.locate(name).nodeset == nodeset)
        else:
            names += cluster.node_names(nodeset)
        if len(names) > hostlists.MOST_NAMES:
            raise UsageError(f"these name more than {hostlists.MOST_NAMES:,} nodes")
    if not names:
        raise UsageError(f"{' '.join(words)!r} names no node")
    for name in names:
        if not (name.startswith(f"{cluster.name}-") and hostlists.is_safe_name(name)):
            hint = did_you_mean(name, cluster.nodesets)
            raise UsageError(f"{name!r} is not a node or nodeset of cluster {cluster.name}{hint}")
    return list(dict.fromkeys(names))


def chosen_names(session: Session, arguments: Namespace) -> list[str]:
    if arguments.all == bool(arguments.nodes):
        raise UsageError(f"{arguments.command} takes either nodes or --all")
    return [ALL] if arguments.all else names_in(session, arguments.nodes)


def require_known_to_config(session: Session, names: Sequence[str]) -> None:
    """Both sides are read only if the config does not define them all."""
    if not all(name == ALL or session.readers.cluster.locate(name).defined for name in names):
        require_known(names, look(session).fleet)


def look(session: Session) -> Rulebook:
    """Both sides, with nothing decided."""
    known = look_at_both_sides(session.readers, session.knowledge())
    return Rulebook(known.having_read(read_reservations_early(session.readers, True)))


def require_known(names: Sequence[str], fleet: Fleet) -> None:
    known = fleet.names()
    if unknown := [n for n in names if n not in known and not fleet.cluster.locate(n).defined]:
        nodes = hostlists.abridge(unknown, 200)
        raise UsageError(
            f"{nodes}: no such node or VM in the cluster config, in Slurm or at Google"
        )
