"""Pods that ask for a share, and were created while the webhook was not installed."""

from tests.extender.webhook.conftest import refusal, submit, typed
from tests.support.objects import container, name_of, owned_by, share
from tests.support.process import wait_until


def test_a_controllers_pod_is_deleted_and_any_other_is_told(api, chart, request):
    job = owned_by("job", typed(share("1Gi")))
    job["metadata"]["ownerReferences"][0] |= {"apiVersion": "batch/v1", "kind": "Job"}
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "any earlier webhook to be forgotten")
    kept = [submit(api, each) for each in (typed(share("1Gi")), job)]
    mistaken = submit(api, typed(share(compute=150)))
    wired_by_hand = typed(containers=[container("main", share("1Gi"))])
    replaced = [submit(api, owned_by("app", each)) for each in (typed(share("1Gi")), wired_by_hand)]
    others = [submit(api, owned_by("app", each)) for each in (typed(), typed(share("1Gi"), nodeName="a"))]

    gpupack = request.getfixturevalue("webhook")
    for each in [*kept, *replaced, mistaken]:
        api.wait_event(each, "MissedWebhook")
    assert set(map(name_of, api.pods())) == set(map(name_of, [*kept, *others, mistaken]))
    assert [api.event_reasons(each) for each in others] == [set(), set()]
    reasons = {each["name"]: each["reason"] for each in gpupack.state()["pending"]}
    assert all("create the pod again" in reasons[name_of(each)] for each in kept)


def test_with_no_webhook_nothing_is_deleted(api, chart, connect):
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "any earlier webhook to be forgotten")
    waiting = submit(api, owned_by("app", typed(share("1Gi"))))
    connect()
    api.wait_event(waiting, "MissedWebhook")
    assert list(map(name_of, api.pods())) == [name_of(waiting)]
