"""Cards that the agent can read only in part, or not at all, and what the extender makes of them."""

import json
import uuid

import pytest

from tests.agent.host import GPU, printed
from tests.support.objects import INVENTORY, card, example_node, managed_node, mig_card, pod, share

H100 = "NVIDIA-H100-80GB-HBM3"


def empty_mig_card():
    return card(81559, H100, slices=[])


def test_without_privilege_it_lists_the_slices_that_it_was_given(machine):
    machine.gpus[2]["slices"][0]["profile"] = "1g.10gb+me"
    first, second, mig = printed(machine, unprivileged=True)
    assert [gpu["healthy"] for gpu in (first, second, mig)] == [True] * 3
    assert mig["slices"] == [{k: v for k, v in each.items() if k != "start"} for each in machine.gpus[2]["slices"]]
    assert (mig["memoryMiB"], mig["estimated"], "estimated" in first) == (80384, True, False)


def test_the_parts_of_one_instance_count_its_memory_once(machine):
    parts = [{"uuid": f"MIG-{i}", "profile": "1c.3g.40gb", "memoryMiB": 40320} for i in range(3)]
    machine.gpus = [card(81559, H100, slices=parts)]
    (gpu,) = printed(machine, unprivileged=True)
    assert (gpu["memoryMiB"], gpu["slices"]) == (40320, parts)


def test_a_card_that_cannot_be_read_costs_only_itself(machine):
    good = card()
    machine.gpus = [
        card(denied=True),
        empty_mig_card(),
        card(lost=True),
        good,
        dict(good),
        card(uuid=str(uuid.uuid4())),
    ]
    assert [(gpu["index"], gpu["healthy"]) for gpu in printed(machine, unprivileged=True)] == [(3, True)]
    reasons = {each["index"]: each["reason"] for each in printed(machine, "unread", unprivileged=True)}
    words = {0: "agent.privileged=true", 1: "agent.privileged=true", 2: "GPU is lost", 4: "twice", 5: "must be GPU-"}
    assert {index: words[index] in reason for index, reason in reasons.items()} == dict.fromkeys(words, True)


@pytest.mark.parametrize(
    ("capabilities", "setting"), [("200000", "agent.privileged="), ("1ffffffffff", "agent.device=")]
)
def test_a_refusal_names_a_setting_that_is_not_yet_set(machine, capabilities, setting):
    machine.write_proc("self/status", f"Name:\tgpupack\nCapEff:\t{capabilities:0>16}\n")
    machine.gpus = [empty_mig_card()]
    (unread,) = printed(machine, "unread", unprivileged=True)
    assert setting in unread["reason"]
    assert len(unread["reason"]) <= 95


def test_a_known_card_is_not_failed_by_a_refusal_or_mistaken_for_a_lost_one(host, machine):
    host.start()
    first, second, mig = machine.gpus
    machine.gpus = [{**card(), "lost": True}, first, {**mig, "denied": True}]
    machine.save()
    host.restart()
    written = host.annotation(INVENTORY)
    assert [(gpu["uuid"], gpu["healthy"]) for gpu in written["gpus"]] == [(first["uuid"], True)]
    assert [each["index"] for each in written["unread"]] == [0, 2]
    assert second["uuid"] not in json.dumps(written)


@pytest.mark.parametrize(("stem", "whole"), [("mig-mixed-partial", 2), ("mig-single", 0)])
def test_labels_speak_for_mig_cards_that_it_may_not_read(machine, serve, stem, whole):
    machine.gpus = [card(81559, H100) for _ in range(whole)] + [empty_mig_card(), empty_mig_card()]
    document = {key: printed(machine, key, unprivileged=True) for key in ("gpus", "unread")}
    plain, annotated = example_node(stem), example_node(stem)
    annotated["metadata"] |= {"name": "annotated", "annotations": {INVENTORY: json.dumps({"version": 1, **document})}}
    gpupack = serve([plain, annotated])
    before, after = gpupack.node_state(f"gpu-{stem}"), gpupack.node_state("annotated")

    def slices(state):
        return sorted((each["profile"], each["memoryMiB"]) for gpu in state["gpus"] for each in gpu.get("slices") or [])

    assert slices(after) == slices(before) != []
    assert after["resources"] == before["resources"]
    assert [(gpu["model"], gpu["healthy"]) for gpu in after["gpus"]] == [(gpu["model"], True) for gpu in before["gpus"]]
    assert [gpu["uuid"] for gpu in after["gpus"][:whole]] == [gpu["uuid"] for gpu in machine.gpus[:whole]]
    assert [f"card {whole + i}" in text and "agent.privileged" in text for i, text in enumerate(after["warnings"])] == [
        True
    ] * 2


def test_a_managed_node_hands_out_what_an_unprivileged_agent_sees(host, machine, api, connect):
    machine.gpus = [empty_mig_card(), mig_card()]
    machine.save(unprivileged=True)
    host.change(labels=managed_node("gpu")["metadata"]["labels"])
    host.start()
    gpupack = connect()
    assert gpupack.schedule(api.create(pod("a", share("30Gi"))), ["gpu"])
    (gpu,) = gpupack.node_state("gpu")["gpus"]
    assert (gpu["estimated"], [each["estimated"] for each in gpu["slices"]]) == (True, [False] * 4)


@pytest.mark.parametrize(
    ("gpu", "lacks", "model", "plugins_name"),
    [
        ({"uuid": "GPU-0a1b", "model": "NVIDIA GB10"}, [], "NVIDIA-GB10", "GPU-0a1b"),
        ({"uuid": str(uuid.uuid4()), "model": "NVIDIA Thor", "noEvents": True}, [], "NVIDIA-Thor", "tegra"),
        (
            {"uuid": str(uuid.uuid4()), "model": "Orin (nvgpu)"},
            ["Memory", "Event", "Mig", "NvLink", "Topology", "Pci", "Minor", "Processes", "DriverVersion"],
            "Orin-nvgpu",
            "tegra",
        ),
    ],
)
def test_an_integrated_gpu_has_the_hosts_memory(host, machine, kubelet, gpu, lacks, model, plugins_name):
    machine.write_proc("meminfo", "MemTotal:       125511968 kB\nMemFree:        1000 kB\n")
    machine.save(gpus=[gpu], lacks=lacks)
    kubelet.pods = {"a": {GPU: [f"{plugins_name}::1"]}}
    host.start()
    host.settle()
    assert host.annotation(INVENTORY)["gpus"] == [
        {"index": 0, "uuid": gpu["uuid"], "model": model, "memoryMiB": 122570, "reservedMiB": 0, "healthy": True}
    ]
    assert host.held() == {"a": [gpu["uuid"]]}


def test_the_drivers_version_is_printed(machine):
    assert printed(machine, "driver", driver="590.48.01") == "590.48.01"


def test_an_old_driver_gives_the_usable_memory(machine):
    machine.gpus = [card(15360, reservedMiB=450), card()]
    gpu, _ = printed(machine, driver="470.256.02", lacks=["NvLink", "Topology", "Affinity"])
    assert (gpu["memoryMiB"], gpu["reservedMiB"], gpu["links"]) == (14910, 0, [0, 10])
