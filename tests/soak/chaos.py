"""`scripts/soak --real`: one run against the real controller."""

import time
from functools import partial
from random import Random

from tests.soak import run
from tests.soak.accounting import account_for_every_node
from tests.soak.faults import Faults
from tests.soak.process import Process
from tests.soak.real import RealSite, RealWorld
from tests.soak.record import Record, Violation
from tests.soak.site import CHECK, choose_settings

_PATIENCE = 900  # Back-offs and rests keep their real length.


def chaos(seed, seconds, daemons, folder, mends=True):
    """A storm of that length. With `mends`, nodes are judged again once the troubles have ended."""
    random, record = Random(seed), Record(seed, f"the real {daemons.release}")
    settings = choose_settings(random) | {"nodesets": {"fixed": {"checks": [CHECK]}}}
    site = RealSite(folder, settings, daemons)
    site.install()
    world = RealWorld(site, random, record, daemons)
    next_pass = partial(run.calm_pass, world)
    try:
        run.set_up(world)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            run.stormy_pass(world)
        run.end_faults(world)
        if not mends:
            _end_shared_troubles(world)
        account_for_every_node(world, next_pass, _PATIENCE, waits_for_rests=False)
        if mends:
            run.end_troubles(world)
            for _ in range(15):
                next_pass()
            account_for_every_node(world, next_pass, _PATIENCE)
    except Violation as violation:
        record.violation, record.suspects = str(violation), violation.names
    return record


def _end_shared_troubles(world):
    """Or one finding could account for nearly every node, and no job would show anything."""
    world.compute.start_errors.clear()
    world.is_cut_off = False
    Process(world, Faults(world)).execute("retry", "--all")
