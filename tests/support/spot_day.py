"""A day on which Google takes Spot VMs back, and has few to give."""

from random import Random


def bad_spot_day(site, hours, minutes_apart):
    """Yield each pass. The last two hours are calm."""
    random, names = Random(1), list(site.slurm.nodes)
    site.world.spot = set(names)
    site.up(*range(len(names)))
    jobs = {}
    for turn in range(hours * 60 // minutes_apart):
        is_bad = turn * minutes_apart < (hours - 2) * 60
        if turn % 10 == 0 or not is_bad:
            sold_out = is_bad and (turn == 0 or random.random() < 0.7)
            site.compute.start_errors = (
                {"us-central1-a": "ZONE_RESOURCE_POOL_EXHAUSTED"} if sold_out else {}
            )
        running = [vm for vm in site.compute.instances.values() if vm["status"] == "RUNNING"]
        for vm in random.sample(running, min(len(running), 2 * is_bad)):
            site.compute.halt(vm)
        for name in names:
            if name not in jobs and site.state(name) == "IDLE":
                jobs[name] = site.slurm.submit([name])
        yield site.sync()
        site.world.advance(60 * minutes_apart)
