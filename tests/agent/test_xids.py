"""Which Xids fail a card, under the device plugin's two variables."""

import pytest

from tests.agent.host import fail_second_card
from tests.support.objects import card

XIDS = [13, 48, 79, 94]


@pytest.mark.parametrize(
    ("disable", "enable", "failing"),
    [
        ("", "", [48, 79, 94]),
        (" 48 ,,oops,+79,79x,7 9,-1,094", "", [79]),
        ("48,XIDs", "", []),
        ("all", "", []),
        ("48,79", "13,79", [13, 79, 94]),
        ("All", "48", [48]),
        ("all", "all", XIDS),
    ],
)
def test_the_plugins_variables_choose_the_xids(host, machine, disable, enable, failing):
    machine.env |= {"DP_DISABLE_HEALTHCHECKS": disable, "DP_ENABLE_HEALTHCHECKS": enable}
    gpus = [card() for _ in XIDS]
    machine.save(gpus=gpus)
    host.start()
    machine.save(gpus=[{**gpu, "xids": [xid]} for gpu, xid in zip(gpus, XIDS, strict=True)])
    host.settle()
    assert host.reasons() == [f"Xid {xid}" if xid in failing else None for xid in XIDS]


def test_ignoring_an_xid_ends_its_fault_and_no_other(host, machine):
    host.start()
    fail_second_card(host, machine)
    for ignored, reason in (("79", "Xid 48"), ("48", None)):
        machine.env["DP_DISABLE_HEALTHCHECKS"] = ignored
        host.restart()
        assert host.reasons() == [None, reason, None]


def test_an_error_in_waiting_fails_every_card_unless_all_checks_are_off(host, machine):
    machine.save(waitFails=True)
    for ignored, failed in (("48", True), ("all", False)):
        machine.env["DP_DISABLE_HEALTHCHECKS"] = ignored
        host.start()
        host.settle()
        assert [bool(reason) for reason in host.reasons()] == [failed] * 3
        host.agent.stop()
