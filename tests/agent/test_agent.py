"""The node agent, with a fake driver and a fake kubelet, against the real API server."""

import os
import subprocess
import uuid

import grpc
import pytest

from tests.agent.host import GPU, fail_second_card, printed, run_agent
from tests.support.agent import REPORT
from tests.support.audit import devices_of
from tests.support.objects import INVENTORY, card, managed_node, mig_card, node, pod, share
from tests.support.process import ROOT, wait_until


def test_our_declarations_match_nvidias_header():
    headers = list(ROOT.glob(".tools/targets/*/include/nvml.h"))
    if not headers:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs conda-forge's cuda-nvml-dev")
    command = ["cc", "-std=gnu11", "-fsyntax-only", "-I.", "-isystem", headers[0].parent, "tests/fakes/nvml_check.h"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_print_shows_cards_slices_and_links(machine):
    t4, mig = card(15360, "Tesla T4", reservedMiB=450, numaNode=1), mig_card()
    slices = list(mig["slices"])
    slices[0]["profile"] = "1g.10gb+me"
    mig["slices"].insert(1, None)
    machine.gpus = [t4, mig]
    assert printed(machine) == [
        {**t4, "index": 0, "model": "Tesla-T4", "links": [0, 10]},
        {**mig, "index": 1, "reservedMiB": 0, "slices": slices, "links": [10, 0]},
    ]


def test_nvlinks_count_whether_direct_or_switched(machine):
    ends = [[1, 1, None], [0, 0], ["switch"] * 3, ["switch"] * 4]
    machine.gpus = [card(nvlinks=each) for each in ends]
    links = [[0, 220, 20, 20], [220, 0, 20, 20], [20, 20, 0, 320], [20, 20, 320, 0]]
    assert [gpu["links"] for gpu in printed(machine)] == links


def test_a_layout_that_the_extender_would_reject_costs_only_that_card(machine):
    machine.gpus = [mig_card(), mig_card(), card()]
    machine.gpus[0]["slices"][3]["start"] = 1
    machine.gpus[1]["slices"][0]["profile"] = "9g.90gb"
    odd_start, odd_profile, plain = printed(machine)
    assert odd_start["healthy"]
    assert ["start" in each for each in odd_start["slices"]] == [False] * 4
    assert (odd_profile["healthy"], odd_profile["slices"], plain["healthy"]) == (False, [], True)


@pytest.mark.parametrize("name", ["", "a,b"])
def test_it_needs_a_node_name(name):
    result = run_agent({"NODE_NAME": name})
    assert result.returncode == 2
    assert "--node" in result.stderr


def test_every_form_of_device_id_becomes_a_uuid_and_is_written_once(host, machine, kubelet):
    first, second, parent = (gpu["uuid"] for gpu in machine.gpus)
    slices = [each["uuid"] for each in machine.gpus[2]["slices"]]
    forms = {
        "uuid": ([first], [first]),
        "replicas": ([f"{first}::0", f"{first}::11"], [first, first]),
        "index": (["1"], [second]),
        "gke": (["nvidia1"], [first]),
        "gke-shared": (["nvidia0/vgpu3"], [second]),
        "mig": ([f"{slices[0]}::2"], [slices[0]]),
        "mig-legacy": ([f"MIG-{parent}/2/0"], [slices[1]]),
        "mig-index": (["2:2"], [slices[2]]),
        "mig-gke": (["nvidia2/gi4/vgpu0"], [slices[3]]),
    }
    others = {"no-devices": {}, "other-vendor": {"example.com/nic": ["0"]}}
    kubelet.pods = {name: {GPU: ids} for name, (ids, _) in forms.items()} | others
    host.start()
    host.settle()
    host.settle()
    assert host.held() == {name: uuids for name, (_, uuids) in forms.items()}
    assert host.agent.writes() == 2

    kubelet.pods = {}
    host.wait(lambda: host.held() == {})


def test_a_restart_writes_nothing_and_a_loss_is_repaired(host, kubelet, api):
    kubelet.pods = {"a": {GPU: ["0"]}}
    host.start()
    before = host.annotation(INVENTORY), host.annotation(REPORT)
    host.agent.stop()
    host.start()
    host.settle()
    assert host.agent.writes() == 0

    host.change(annotations={INVENTORY: None, REPORT: "{}"})
    host.wait(lambda: (host.annotation(INVENTORY), host.annotation(REPORT)) == before)
    api.delete(host.node)
    api.create(node("gpu"))
    host.wait(lambda: (host.annotation(INVENTORY), host.annotation(REPORT)) == before)


def test_the_report_outlasts_a_kubelet_that_fails_or_has_just_started(host, machine, kubelet):
    kubelet.pods = {"a": {GPU: ["0"]}}
    host.start()
    for reply in (grpc.StatusCode.RESOURCE_EXHAUSTED, b"\x0a\x7fcut short"):
        kubelet.reply = reply
        host.settle()
        assert host.held() == {"a": [machine.gpus[0]["uuid"]]}
    kubelet.stop()
    kubelet.reply, kubelet.pods = None, {"b": {GPU: ["1"]}}
    kubelet.start()
    host.settle()
    assert set(host.held()) == {"a", "b"}

    kubelet.pods = {"a": {GPU: ["0"]}}
    host.settle()
    kubelet.pods = {}
    host.wait(lambda: host.held() == {})


def test_there_is_no_report_until_there_is_a_socket(host, kubelet):
    kubelet.stop()
    host.start()
    assert host.annotation(REPORT) is None
    kubelet.start()
    assert host.wait(lambda: host.annotation(REPORT)) == {"version": 1, "pods": []}


@pytest.mark.parametrize("driver", ["470.256.02", "525.147.05", "535.54.03", "535.104.05"])
def test_each_drivers_process_list_is_read(host, machine, driver):
    uids = [str(uuid.uuid4()) for _ in range(5)]
    for pid, uid in enumerate(uids, 1):
        machine.write_proc(f"{pid}/cgroup", f"0::/kubepods/pod{uid}\n")
    gpu = machine.gpus[0]
    processes = [{"pid": pid, "memoryMiB": pid * 100} for pid in range(1, 6)]
    # The longest list that the agent takes, so that a buffer for narrower entries would overflow.
    gpu |= {"processes": processes[:3], "graphicsProcesses": processes[3:4], "mpsProcesses": processes[4:] * 1024}
    machine.save(driver=driver)
    host.start()
    assert host.annotation(REPORT)["usage"] == {uid: {gpu["uuid"]: pid * 100} for pid, uid in enumerate(uids, 1)}


def test_usage_is_summed_by_pod_and_not_rewritten_at_once(host, machine):
    one, two = str(uuid.uuid4()), str(uuid.uuid4())
    systemd = f"0::/kubepods.slice/kubepods-pod{one.replace('-', '_')}.slice/cri-containerd-1.scope\n"
    cgroups = {10: systemd, 11: systemd, 12: f"4:memory:/kubepods/pod{two}/c/pod{one}\n", 13: "0::/init.scope\n"}
    for pid, text in cgroups.items():
        machine.write_proc(f"{pid}/cgroup", text)
    whole, part = machine.gpus[0], machine.gpus[2]["slices"][1]
    whole["processes"] = [{"pid": pid, "memoryMiB": 1000} for pid in (10, 13, 99)] + [{"pid": 12}]
    whole["graphicsProcesses"] = [{"pid": 10, "memoryMiB": 1000}]
    whole["mpsProcesses"] = [{"pid": 11, "memoryMiB": 500}]
    part["processes"] = [{"pid": 12, "memoryMiB": 700}]
    machine.save()
    host.start()
    usage = {one: {whole["uuid"]: 1500}, two: {part["uuid"]: 700}}
    assert host.annotation(REPORT)["usage"] == usage

    part["processes"][0]["memoryMiB"] = 710
    machine.gpus[1]["reservedMiB"] = 1
    machine.save()
    host.wait(lambda: host.annotation(INVENTORY)["gpus"][1]["reservedMiB"])
    assert host.annotation(REPORT)["usage"] == usage


def test_an_xid_lasts_until_a_reboot(host, machine):
    host.start()
    fail_second_card(host, machine)
    host.change(annotations={INVENTORY: None})
    host.wait(lambda: host.annotation(INVENTORY))
    for boot_id, reason in (("b007-1", "Xid 79"), ("b007-2", None)):
        host.agent.stop()
        machine.boot(boot_id)
        host.start()
        host.settle()
        assert host.reasons() == [None, reason, None]


def test_an_administrator_clears_only_the_faults_so_far(host, machine):
    host.start()
    fail_second_card(host, machine)
    host.change(annotations={"gpupack.io/clear-faults": "monday"})
    host.wait(lambda: not any(host.reasons()))
    fail_second_card(host, machine)
    host.agent.stop()
    host.start()
    host.settle()
    assert host.reasons() == [None, "Xid 79", None]


def test_a_card_that_stops_answering_stays_listed_with_its_pods(host, machine, kubelet):
    lost = machine.gpus[0]
    kubelet.pods = {"a": {GPU: [lost["uuid"]]}}
    host.start()
    lost["lost"] = True
    machine.save()
    host.wait(lambda: any(host.reasons()))
    host.agent.stop()
    kubelet.pods = {"b": {GPU: [lost["uuid"]]}}
    host.start()
    host.settle()
    assert ["GPU is lost" in (reason or "") for reason in host.reasons()] == [True, False, False]
    assert host.held()["b"] == [lost["uuid"]]


def test_the_extender_gives_linked_cards_and_shuns_a_failed_one(host, machine, api, connect):
    machine.gpus = [card(nvlinks=ends) for ends in ([3], [2, 2], [1, 1], [0])]
    machine.save()
    uuids = [gpu["uuid"] for gpu in machine.gpus]
    host.change(labels=managed_node("gpu")["metadata"]["labels"])
    host.start()
    gpupack = connect()

    def cards_given(name):
        wide = api.create(pod(name, share("2Gi", gpus=2)))
        assert gpupack.schedule(wide, ["gpu"])
        return set(devices_of(api.get(wide))["main"])

    assert cards_given("before") == {uuids[1], uuids[2]}
    machine.gpus[1]["xids"] = [79]
    machine.save()
    wait_until(lambda: gpupack.node_state("gpu")["gpus"][1]["reason"] == "Xid 79", "/state to say why")
    assert cards_given("after") == {uuids[0], uuids[3]}
    assert gpupack.node_state("gpu")["warnings"] == []
