"""The short form of `make soak`, without the faults that take a lease's length to recover from."""

from tests.soak import faults
from tests.soak.run import PODS_PER_FAULT, run_soak


def test_faults_under_load_overbook_nothing_leak_nothing_and_strand_no_pod(api, control_plane, tmp_path):
    api_faults = [each for each in faults.API_FAULTS if each.name in ("lost replies", "hung Bindings", "410")]
    plan = [faults.KILL_GPUPACK, *api_faults, faults.STOP_PAIR]
    found = run_soak(control_plane, tmp_path, plan, seed=1)
    assert (found.overbookings, found.leaked, found.stuck) == ([], [], [])
    assert found.pods_bound == len(plan) * PODS_PER_FAULT
