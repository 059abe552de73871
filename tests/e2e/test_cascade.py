"""`kubectl delete estate --cascade`, while no operator runs."""

from tests.harness.manifests import config_map
from tests.harness.waiting import eventually


def test_an_orphaning_delete_keeps_the_members_though_no_operator_saw_it(site, operator, control_plane):
    estates = {mode: site.estate(mode, [config_map(mode)]).ready() for mode in ("orphan", "background")}
    dependent = config_map("dependent")
    dependent["metadata"]["ownerReferences"] = [
        {"apiVersion": "estate.dev/v1alpha1", "kind": "Estate", "name": "orphan", "uid": site.uid("Estate", "orphan")}
    ]
    site.create(dependent)
    with operator.down():
        for mode in estates:
            control_plane.kubectl("delete", "-n", site.namespace, "estate", mode, f"--cascade={mode}", "--wait=false")
        # The garbage collector frees dependents, and then takes its finalizer off. It finds new kinds every 30 s.
        eventually(lambda: "ownerReferences" not in site.get("ConfigMap", "dependent")["metadata"], 90)
    eventually(lambda: not any(estate.get() for estate in estates.values()), 90)
    assert site.names("ConfigMap") == {"orphan", "dependent"}
    assert site.members_of("ConfigMap", "orphan") == {}
