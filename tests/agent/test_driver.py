"""The agent through driver upgrades and MIG changes, and when the driver does not answer."""

import time

import pytest

from tests.agent.host import fail_second_card, run_agent
from tests.support.objects import INVENTORY, card, inventory, mig_card

NOT_LOADED, MISMATCH = 9, 18
PAUSE, STATE = "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu-driver-upgrade-state"


def hide_library(machine, folder):
    """Gives the library's new path, and its real one."""
    path, real = folder / "libnvidia-ml.so.1", f"{machine.env['LD_LIBRARY_PATH']}/libnvidia-ml.so.1"
    path.write_text("This hides a real driver's.")
    machine.env["LD_LIBRARY_PATH"] = str(folder)
    return path, real


def test_it_holds_nothing_during_an_upgrade_and_then_exits_once(host, machine):
    host.start()
    fail_second_card(host, machine)
    machine.gpus[0]["xids"].append(119)
    machine.save()
    host.wait(lambda: host.reasons()[0])
    assert (machine.driver_is_held(), host.has_library()) == (True, True)
    for labels in ({PAUSE: "paused-for-driver-upgrade"}, {PAUSE: "true", STATE: "pod-restart-required"}):
        host.change(labels=labels)
        host.wait(lambda: "for its upgrade" in host.agent.output())
        host.settle()
        assert (machine.driver_is_held(), host.has_library()) == (False, False)
    machine.save(driver="590.48.01")
    host.change(labels={STATE: "uncordon-required"})
    host.expect_restart("the driver upgrade has ended")

    host.restart()
    # Only the damaged memory is still there, though it was not the card's first fault.
    assert host.reasons() == [None, "Xid 48", None]


@pytest.mark.parametrize("library", [True, False])
def test_an_agent_that_starts_during_an_upgrade_waits_for_its_end(host, machine, tmp_path, library):
    machine.load_module()
    if not library:
        hide_library(machine, tmp_path)
    host.change(labels={PAUSE: "paused-for-driver-upgrade"})
    host.start_until("for its upgrade")
    assert (machine.driver_is_held(), host.has_library(), host.annotation(INVENTORY)) == (False, False, None)
    host.change(labels={PAUSE: "true"})
    host.expect_restart("the driver upgrade has ended")


def test_an_upgrade_that_fails_ends_no_fault(host, machine):
    host.start()
    fail_second_card(host, machine)
    host.change(labels={PAUSE: "paused-for-driver-upgrade"})
    host.wait(lambda: not machine.driver_is_held())
    host.change(labels={PAUSE: "true", STATE: "upgrade-failed"})
    host.expect_restart("upgrade")
    host.restart()
    assert host.reasons() == [None, "Xid 79", None]


def test_a_mismatch_restarts_it_once_and_fails_no_card(host, machine):
    host.start()
    machine.save(error=MISMATCH)
    host.expect_restart("version mismatch")
    assert host.reasons() == [None] * 3
    machine.load_module()
    host.start_until("waiting for the driver")
    time.sleep(0.5)
    assert host.agent.popen.poll() is None


def test_a_container_that_loses_its_devices_restarts(host, machine):
    machine.load_module()
    host.start()
    before = host.annotation(INVENTORY)
    machine.gpus = []
    machine.save()
    host.expect_restart("finds 0 cards")
    assert host.annotation(INVENTORY) == before


def test_it_waits_for_the_library_and_the_driver_and_logs_each_cause_once(host, machine, tmp_path):
    path, real = hide_library(machine, tmp_path)
    machine.save(error=NOT_LOADED)
    host.start_until("cannot load libnvidia-ml")
    path.unlink()
    path.symlink_to(real)
    host.wait(lambda: "Driver Not Loaded" in host.agent.output())
    time.sleep(5.5)
    assert (host.agent.output().count("waiting for the driver"), host.annotation(INVENTORY)) == (2, None)
    machine.load_module()
    machine.save()
    host.wait(lambda: host.annotation(INVENTORY))
    host.settle()


def test_a_missing_library_takes_a_new_container_once_there_is_a_driver(host, machine, tmp_path):
    hide_library(machine, tmp_path)
    host.start_until("waiting for the driver")
    machine.load_module()
    host.expect_restart("cannot load libnvidia-ml")
    agent = host.start_agent()
    assert agent.popen.wait(30) == 1
    assert "cannot load libnvidia-ml" in agent.output()


def test_print_fails_at_once(machine, tmp_path):
    def failure(**driver):
        machine.save(**driver)
        result = run_agent(machine.env, "--print")
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    assert "cannot start: Driver Not Loaded" in failure(error=NOT_LOADED)
    assert "lacks nvmlInit_v2" in failure(lacks=["nvmlInit"])
    assert "finds 0 cards" in failure(gpus=[])
    hide_library(machine, tmp_path)
    assert "cannot load libnvidia-ml" in failure()


@pytest.mark.parametrize("gpus", [[], [card(lost=True)], [card(denied=True)]], ids=["none", "lost", "denied"])
def test_finding_no_card_leaves_a_written_inventory(host, machine, gpus):
    written = inventory([card()])
    host.change(annotations={INVENTORY: written})
    machine.save(gpus=gpus)
    host.start_until("the kubelet answers" if gpus else "finds 0 cards")
    time.sleep(0.5)
    assert host.api.get(host.node)["metadata"]["annotations"][INVENTORY] == written


@pytest.mark.parametrize(
    ("label", "during", "after"),
    [("mig.config.state", "pending", "success"), ("gpu.deploy.device-plugin", "paused-for-mig-change", "true")],
)
def test_it_lets_go_for_a_mig_change_and_a_new_container_sees_the_new_slices(host, machine, label, during, after):
    machine.gpus = [mig_card()]
    machine.save(unprivileged=True)
    host.start()
    assert machine.driver_is_held()
    host.change(labels={f"nvidia.com/{label}": during})
    host.wait(lambda: not machine.driver_is_held())
    new = mig_card()["slices"][3]
    machine.gpus[0]["slices"] = [{**new, "hidden": True}]
    machine.save(unprivileged=True)
    host.settle()
    assert not machine.driver_is_held()

    host.change(labels={f"nvidia.com/{label}": after})
    host.expect_restart("the MIG change has ended")
    assert host.annotation(INVENTORY)["gpus"] == []
    assert not machine.driver_is_held()
    machine.gpus[0]["slices"] = [new]
    machine.save(unprivileged=True)
    host.restart()
    assert [each["uuid"] for each in host.annotation(INVENTORY)["gpus"][0]["slices"]] == [new["uuid"]]


def test_an_unannounced_mig_change_restarts_only_an_agent_that_could_miss_slices(host, machine):
    def remove_a_slice(**driver):
        machine.gpus[2]["slices"].pop()
        machine.save(**driver)

    host.start()
    remove_a_slice()
    host.wait(lambda: len(host.annotation(INVENTORY)["gpus"][2]["slices"]) == 3)
    host.settle()
    host.agent.stop()
    machine.save(unprivileged=True)
    host.restart()
    remove_a_slice(unprivileged=True)
    host.expect_restart("slices have changed")
