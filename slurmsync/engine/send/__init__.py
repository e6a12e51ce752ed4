"""How each action is sent. A sender confirms its steps before every try."""

from slurmsync.engine.send import change, claims, cloud, files, jobs, nodes, topology
from slurmsync.engine.send.writers import Sender, one_at_a_time
from slurmsync.model.action import MACHINE_ACTIONS, Action
from slurmsync.model.orders import Change
from slurmsync.model.step import Step

SENDERS: dict[Action, Sender] = {
    **dict.fromkeys(nodes.TOOK_EFFECT, nodes.update),
    **dict.fromkeys([Action.SPARE, Action.UNSPARE], nodes.change_exclusions),
    **dict.fromkeys([*MACHINE_ACTIONS, Action.DELETE_POLICY, Action.DELETE_GROUP], cloud.request),
    Action.PROTECT: cloud.protect,
    Action.UNPROTECT: cloud.request,
    **dict.fromkeys([Action.RESTART, Action.RELOAD], change.carry_out),
    Action.PLACE: topology.place,
    Action.RESERVE: one_at_a_time(lambda to, step, order: to.slurm.reserve(step.name, order)),
    Action.UNRESERVE: one_at_a_time(lambda to, _, order: to.slurm.unreserve(order.name)),
    Action.COMMENT: one_at_a_time(lambda to, _, order: to.slurm.comment(order)),
    Action.CLAIM: claims.claim,
    Action.REQUEUE: one_at_a_time(claims.requeue),
    Action.EXPEDITE: one_at_a_time(lambda to, _, order: to.slurm.expedite(order)),
    Action.UNCLAIM: one_at_a_time(lambda to, _, order: to.slurm.unclaim(order)),
    Action.CANCEL: one_at_a_time(jobs.cancel),
    Action.SUBMIT: one_at_a_time(jobs.submit),
    Action.WRITE: one_at_a_time(files.write),
    Action.VERIFY_DELETE: one_at_a_time(files.dequeue),
}


def sender_of(step: Step) -> Sender:
    """The files of a change and its restart go together."""
    return change.carry_out if isinstance(step.order, Change) else SENDERS[step.action]
