"""With the chart's defaults, a pod that has no limiter and takes its neighbour's memory is evicted."""

from tests.node.cluster import TIMEOUT_S
from tests.node.pods import OUT_OF_MEMORY, allocate, disturbed, living
from tests.support.objects import card, share, uid_of
from tests.support.process import wait_until


def process_of(cluster, pod, cleanup):
    """This kubelet makes no cgroup for a pod, so this does, with a process in it. Gives its ID on the node."""
    cgroup = f"/sys/fs/cgroup/pids/pod{uid_of(pod)}"
    start = f"mkdir {cgroup}; sleep 600 >/dev/null 2>&1 & echo $! | tee {cgroup}/tasks"
    pid = int(cluster.run("sh", "-ec", start).stdout)
    cleanup.callback(cluster.run, "sh", "-c", f"kill {pid}; until rmdir {cgroup}; do sleep 0.1; done")
    return pid


def test_the_greedy_pod_is_evicted_and_only_it(cluster, node, cleanup):
    only = card(16384)
    node.start([only])
    # The second is over its share too, but by no more than a CUDA context might take.
    wishes = {"greedy": ("4Gi", 9216, "off"), "careless": ("4Gi", 4608, "off"), "starved": ("8Gi", 7168, "on")}
    got = {name: allocate(cluster, name, share(size), mib, limiter) for name, (size, mib, limiter) in wishes.items()}
    assert [each["status"] for each in got.values()] == [0, 0, OUT_OF_MEMORY]
    pods = living(cluster)
    only["processes"] = [
        {"pid": process_of(cluster, pods[name], cleanup), "memoryMiB": got[name]["gotMiB"]} for name in got
    ]
    node.machine.save()

    wait_until(lambda: "greedy" not in living(cluster), "the eviction", TIMEOUT_S)
    wait_until(lambda: "EvictedForOveruse" in cluster.event_reasons(pods["greedy"]), "the Event", TIMEOUT_S)
    cluster.wait("delete", "pod/greedy")
    assert disturbed(cluster, pods["careless"], pods["starved"]) == []
    assert allocate(cluster, "next", share("4Gi"), 3072)["status"] == 0
