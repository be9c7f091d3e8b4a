"""The short form of `make soak`, without the faults that take a lease's length to recover from."""

from tests.soak import faults
from tests.soak.run import PODS_PER_FAULT, run_soak


def test_faults_under_load_overbook_nothing_remove_no_pod_without_need_and_strand_none(api, control_plane, tmp_path):
    api_faults = [each for each in faults.API_FAULTS if each.name in ("lost replies", "hung Bindings", "410")]
    plan = [faults.KILL_GPUPACK, *api_faults, faults.STOP_PAIR]
    found = run_soak(control_plane, tmp_path, plan, seed=1)
    assert (found.audit.faults(), found.leaked, found.stuck) == ([], [], [])
    assert found.pods_bound == found.pods_created > len(plan) * PODS_PER_FAULT
    assert found.audit.seen["preemptions"] > 0
    assert found.audit.seen["preemptions under a budget"] > 0
    assert found.audit.seen["loans"] > 0
