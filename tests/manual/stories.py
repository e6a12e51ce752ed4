"""What happens to the cluster between the examples of each page. Each `yield` is one example."""

from tests.support.site import nodeset

NODES = [f"lab-gpu-{index}" for index in range(4)]
CONFIG = {
    "slurm_cluster_name": "lab",
    "project": "my-project",
    "nodeset": {"gpu": nodeset(len(NODES), instance_template="gpu-1")},
}


def bring_up(site):
    site.slurm.slurmd_timeout = 300
    site.cloud.catalog.templates["gpu-1"] = {}
    for index, name in enumerate(NODES):
        vm = site.world.bring_up(name, age=86400)
        vm["resourceStatus"] = {"physicalHost": f"/hall/rack/host-{index}"}


def interrupted_job(site):
    site.slurm.submit(NODES[:2], pool=NODES, user="researcher")
    site.minutes(30)
    site.compute.halt(site.vm(NODES[1]), "compute.instances.hostError")
    site.sync()
    site.world.advance(10)
    site.minutes(10)
    yield


def bad_gpu(site):
    site.slurm.update(NODES[3], "drain", "Epilog error")
    site.minutes(12)
    yield
    job = site.slurm.submit([NODES[2]], options={"time": "120"}, user="researcher")
    site.minutes(1)
    yield
    site.minutes(2)
    yield
    site.slurm.end(job)
    site.minutes(15)
    yield


def new_image(site):
    site.slurm.submit(NODES[:2], options={"time": str(2 * 24 * 60)}, user="researcher")
    site.cloud.catalog.templates["gpu-2"] = {}
    site.cloud.catalog.created["gpu-2"] = site.world.clock.now()
    site.configure(nodeset={"gpu": nodeset(len(NODES), instance_template="gpu-2")})
    site.minutes(1)
    yield
    site.minutes(8)
    yield


def emergency(site):
    site.minutes(1)
    yield
    site.compute.halt(site.vm(NODES[1]), "compute.instances.guestTerminate")
    site.minutes(2)
    yield
    yield


STORIES = {
    "README.md": interrupted_job,
    "docs/guides/requeued-job.md": interrupted_job,
    "docs/guides/bad-node.md": bad_gpu,
    "docs/guides/new-image.md": new_image,
    "docs/guides/emergency.md": emergency,
}
