"""A cluster of static nodes with Cluster Toolkit's timers, for stories of nodes that fail."""

from tests.support.site import cluster_config


def static_site(make_site, size=6, dynamic=0, **more):
    site = make_site(cluster_config(dynamic, size, **more))
    site.slurm.slurmd_timeout = 300
    for index, vm in enumerate(site.up(*range(size))):
        vm["resourceStatus"] = {"physicalHost": f"/hall/rack/host-{index}"}
    site.minutes(1)
    return site


def steps_of(results):
    """In their order. A request counts once, when it is sent."""
    requests = ("start", "reset", "delete", "perform_maintenance", "report_host")
    return [
        step
        for each in results
        for step in sorted(each.steps("requested") | each.steps("done"))
        if step.split()[0] not in requests or step in each.steps("requested")
    ]


def findings(site):
    return site.run("status", "--json").json["findings"]


def told(site):
    """Such as [("open", "out", "info")]."""
    lines = site.run("history", "--json").json["history"]
    turns = (line for line in lines if line["topic"] == "finding")
    unique = {(each["time"], each["action"], each["kind"], each["severity"]): 0 for each in turns}
    return [turn[1:] for turn in unique]


def outages(site, name="c-n-0"):
    """Such as [("dead", ["reset worked"])]."""
    return [
        (each["cause"], [f"{r['remedy']} {r['effect']}" for r in each["remedies"]])
        for each in site.run("explain", name, "--json").json["outages"]
    ]


def columns(site):
    counts = site.run("status", "--json").json["nodesets"]["n"]
    return {column: number for column, number in counts.items() if number and column != "wanted"}


def reserve(site, name):
    words = ["reservationname=works", f"nodes={name}", "starttime=now", "duration=infinite"]
    site.commands.run(["scontrol", "create", "reservation", *words])
