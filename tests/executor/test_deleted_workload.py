"""A Deployment is deleted in mid-surge, just as its detached pod loses our owner reference."""

from testbed import runs
from testbed.chart import install


def test_a_pod_that_has_lost_its_owner_goes_with_its_deployment_though_its_pdb_stays(cluster):
    world = runs.with_tainted_node()
    world.deployment("lone", on=["old"])
    world.pdb("lone", minAvailable=1)
    cluster.load(world)
    account = install(cluster, cronJob={"suspend": True})

    def soaking(move):
        cluster.api.patch(world.pods("lone")[0], {"metadata": {"ownerReferences": None}})
        cluster.api.delete(world.get("Deployment", "lone"))

    observer = runs.watching(move_soaking=soaking)
    runs.run(account, runs.limited(soak=30), observer=observer)
    cluster.wait_for(lambda: not cluster.pods("lone"), 20)
