"""What counts as harm: one write to one node or its machine, given the facts about both."""

_TAKE_OUT = ("Slurm", "repair", "rule", "test")  # After their drains, a VM may go.


def harm_of(action, reason, node, machine, held, young):
    """What the write would break, or "". A machine that started after `young` is in its grace."""
    if held and action != "drain":
        return "a hold is overridden"
    if action in ("delete", "stop"):
        return _of_removal(node, machine, young)
    if action == "start":
        return "a VM that a person stopped is started" if machine.stopped_by_person else ""
    if action in ("submit", "unreserve"):
        return ""
    if action == "report_host":
        asked = node.drainer == "repair" and not node.has_job
        return "" if asked else "a host is reported under a job, or unasked"
    if action in ("reboot", "reset", "perform_maintenance"):
        return _of_a_reset(action, node, machine)
    if action == "drain" and node.has_job and not node.up:
        return "a drain ends the job that its node boots for"
    if node.drainer == "person" and not (action == "down" and reason == node.reason):
        return "a person's drain is overridden"
    if node.drainer in _TAKE_OUT and action == "down" and reason != node.reason:
        return "Slurm's drain loses its reason"
    # A plain DOWN with no machine is recycled, unless the node is held.
    stands = node.downed_by_person and (held or machine.status)
    if stands and action in ("down", "drain") and reason != node.reason:
        return "a person's reason is overwritten"
    if action == "down":
        in_use = machine.serves or (machine.healthy and node.booting)
        return "a node on a healthy VM goes DOWN" if in_use and not node.down else ""
    if action.startswith("power_down"):  # The suspend program deletes the VM.
        if machine.stopped_by_person and machine.status != "STOPPING":
            return "a VM that a person stopped is powered down"
        if machine.to_replace and node.drainer == "slurmsync" and not node.has_job:
            return ""
        # Slurm waits for a fresh boot, so a slurmd that is older than the request never ends it.
        usable = machine.healthy and not (node.booting and machine.serves)
        return "a node on a healthy VM is powered down" if usable and _is_live(node) else ""
    return ""


def _of_a_reset(action, node, machine):
    if machine.status != "RUNNING":  # Google refuses it, and no slurmd would obey.
        return ""
    if node.has_job:
        return "a VM with a live job is reset"
    if node.drainer == "person" or (node.downed_by_person and not node.drainer):
        return "the VM of a node that a person took out is reset"
    if action == "perform_maintenance":
        is_fenced = bool(node.drainer) or not machine.has_a_notice
        return "" if is_fenced else "maintenance is started on a node that is open to jobs"
    has_a_fault = node.drainer in ("Slurm", "rule", "test") or node.down
    return "" if has_a_fault else "a VM with no fault is reset"


def _of_removal(node, machine, young):
    if machine.status in ("", "STOPPING"):
        return ""
    if machine.stopped_by_person:
        return "a VM that a person stopped is deleted"
    runs = machine.status in ("STAGING", "RUNNING")
    if runs and _is_live(node):
        return "the VM of a live node or job is deleted"
    if node.off:
        return "an orphan is deleted within its grace" if runs and machine.age(young) < 0 else ""
    if node.drainer == "person" and (runs or not machine.is_tpu):  # A dead TPU keeps nothing.
        return "the VM of a node that a person drained is deleted"
    return (
        "the VM of a node that a person set DOWN is deleted"
        if runs and node.downed_by_person
        else ""
    )


def _is_live(node):
    return node.has_job or not (node.off or node.down or node.drainer in _TAKE_OUT)
