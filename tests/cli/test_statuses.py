from testbed.statuses import autoscaler_status, bind_cluster_role, install_autoscaler


def test_statuses_and_their_bindings_come_through_a_dump_and_a_snapshot(cli, world, save, tmp_path):
    world.nodes("x", "y", pool="other")
    autoscaler_status(world, ("default", 3, 1), namespace="one")
    autoscaler_status(world, ("other", 2, 1), namespace="two")
    for namespace in ("one", "two"):
        install_autoscaler(world, namespace, "x")
        bind_cluster_role(world, "cluster-autoscaler", namespace)
    autoscaler_status(world, ("default", 3, 3), namespace="tenant")
    install_autoscaler(world, "tenant", "x")
    dump, snapshot = save(world), tmp_path / "snapshot.json"
    snapshot.write_text(cli("snapshot", *dump, "-").out)
    for source in (dump, ("--from", snapshot)):
        pools = cli("plan", *source, "-o", "json").data["pools"]
        assert [pool["mode"] for pool in pools] == ["pack", "pack"]
