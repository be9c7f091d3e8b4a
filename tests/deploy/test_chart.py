"""What the Helm chart renders, what its annotation policy lets through, and what its device check says."""

import itertools
import subprocess

import pytest
import yaml

from tests.support.admission import created, make_namespace, url_of
from tests.support.agent import REPORT
from tests.support.chart import CHART, ChartError, containers, helm_test_pods, only, render
from tests.support.client import HttpError
from tests.support.gpupack import gpupack_binary
from tests.support.kube_api import path_of, pods_path
from tests.support.objects import INVENTORY, name_of, node, pod, share
from tests.support.process import ROOT, find_program, version_of, wait_until

pytestmark = pytest.mark.usefixtures("helm")

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
POLICY_PATHS = {
    "ValidatingAdmissionPolicy": f"{ADMISSION}/validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": f"{ADMISSION}/validatingadmissionpolicybindings",
}
GUARDED = [
    "gpupack.io/allocation",
    "devices.gpupack.io/main",
    "memory-mib.gpupack.io/main",
    "memory-fraction.gpupack.io/main",
    "limits.gpupack.io/main",
    "container.gpupack.io/main",
    "internal.gpupack.io/term",
]


def test_the_plain_manifests_are_current():
    rendered = subprocess.run([ROOT / "scripts/render-manifests.sh"], check=True, capture_output=True, text=True)
    assert (ROOT / "deploy/gpupack.yaml").read_text() == rendered.stdout, "run `make manifests`"


def test_the_default_image_tag_is_the_version_of_the_program():
    assert containers(render())["gpupack"]["image"] == f"gpupack:{version_of(gpupack_binary())}"


@pytest.mark.parametrize("version", ["v1.33.5", "v1.33.5-eks-113cf36", "v1.33.5-gke.1080000", "v1.33.5+k3s1"])
def test_the_scheduler_has_the_clusters_upstream_version(version):
    image = containers(render(kube_version=version))["kube-scheduler"]["image"]
    assert image == "registry.k8s.io/kube-scheduler:v1.33.5"


def test_the_scheduler_runs_the_tested_configuration_but_for_its_names():
    expected = yaml.safe_load((ROOT / "deploy/kube-scheduler.yaml").read_text())
    expected["leaderElection"]["resourceNamespace"] = "elsewhere"
    expected["profiles"][0]["schedulerName"] = "packer"
    items = render({"scheduler.name": "packer"}, "elsewhere")
    assert yaml.safe_load(only(items, "ConfigMap")["data"]["kube-scheduler.yaml"]) == expected
    assert {
        "--scheduler-name=packer",
        f"--scheduler-lease=elsewhere/{expected['leaderElection']['resourceName']}",
    } <= set(containers(items)["gpupack"]["args"])


def test_settings_reach_the_pod():
    placement = {
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "high",
        "imagePullSecrets": [{"name": "a"}],
    }
    devices = {"runtimeClass": "", "prefix": "nvidia.com/gpu=", "cdiAnnotations": True, "tolerations": ["a", "b/c"]}
    extra = {"gpupack.extraArgs": ["--policy=spread"], "scheduler.extraArgs": ["-v=4"], "gpupack.listenHost": "[::]"}
    items = render({"devices": devices, **placement, **extra})
    assert placement.items() <= only(items, "Deployment")["spec"]["template"]["spec"].items()
    assert containers(items)["kube-scheduler"]["args"][-1] == "-v=4"
    assert {
        "--runtime-class=",
        "--device-prefix=nvidia.com/gpu=",
        "--cdi-annotations",
        "--tolerations=a,b/c",
        "--policy=spread",
        "--webhook-listen=[::]:8443",
    } <= set(containers(items)["gpupack"]["args"])


def test_borrowing_can_be_turned_off_and_then_gpupack_creates_no_pod():
    def facts(enabled):
        items = render({"borrowing.enabled": enabled})
        rules = only(items, "Role")["rules"] + only(items, "ClusterRole", "gpupack")["rules"]
        creates = any("pods" in rule["resources"] and "create" in rule["verbs"] for rule in rules)
        return "--no-borrowing" in containers(items)["gpupack"]["args"], creates

    assert [facts(True), facts(False)] == [(False, True), (True, False)]


def test_the_backstop_can_be_turned_off_and_then_gpupack_changes_no_node():
    def facts(values):
        items = render(values)
        rules = only(items, "ClusterRole", "gpupack")["rules"]
        patches = any("nodes" in rule["resources"] and "patch" in rule["verbs"] for rule in rules)
        return [each for each in containers(items)["gpupack"]["args"] if "backstop" in each], patches

    assert facts({}) == (["--backstop-seconds=30"], True)
    assert facts({"backstop.enabled": False}) == (["--no-backstop"], False)


def test_the_limiter_is_on_and_the_drivers_limit_off_until_a_value_says_otherwise():
    def facts(values):
        items = render(values)
        options = {"--limiter-dir=/usr/lib/gpupack", "--no-limiter", "--driver-limit"}
        return options & set(containers(items)["gpupack"]["args"]), list(map(name_of, helm_test_pods(items)))

    assert facts({}) == ({"--limiter-dir=/usr/lib/gpupack"}, ["gpupack-test", "gpupack-test-limit"])
    # Pods that were admitted with it still need its files.
    assert facts({"limiter.enabled": False}) == ({"--limiter-dir=/usr/lib/gpupack", "--no-limiter"}, ["gpupack-test"])
    assert "--driver-limit" in facts({"limiter.driver": True})[0]


def test_the_agent_gets_every_card_as_other_pods_get_theirs_but_takes_none():
    def facts(values):
        template = only(render(values), "DaemonSet")["spec"]["template"]
        (agent,) = template["spec"]["containers"]
        assert "nvidia.com" not in str(agent["resources"])
        visible = next(each["value"] for each in agent["env"] if each["name"] == "NVIDIA_VISIBLE_DEVICES")
        return template["spec"].get("runtimeClassName"), visible, template["metadata"].get("annotations")

    assert facts({}) == ("nvidia", "runtime.nvidia.com/gpu=all", None)
    nri = {"devices.runtimeClass": "", "devices.prefix": "a.b/gpu=", "devices.cdiAnnotations": True}
    assert facts(nri) == (None, "a.b/gpu=all", {"nvidia.cdi.k8s.io/container.agent": "a.b/gpu=all"})
    assert facts({"devices.prefix": ""}) == ("nvidia", "all", None)
    assert facts({"devices.prefix": "k8s.device-plugin.nvidia.com/gpu="})[1] == "management.nvidia.com/gpu=all"
    assert facts(nri | {"agent.device": "c.d/e=f"}) == (
        None,
        "c.d/e=f",
        {"nvidia.cdi.k8s.io/container.agent": "c.d/e=f"},
    )
    assert "gpupack-agent" not in map(name_of, render({"agent.enabled": False}))


def test_the_agent_has_a_placement_of_its_own_and_every_pod_has_the_labels():
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    items = render({"agent.tolerations": tolerations, "agent.nodeSelector": {"pool": "a"}, "podLabels": {"team": "1"}})
    agent, scheduler = (only(items, kind)["spec"] for kind in ("DaemonSet", "Deployment"))
    assert agent["template"]["spec"]["tolerations"] == tolerations
    assert agent["template"]["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "a"}
    assert scheduler["template"]["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    for each in (agent["template"], scheduler["template"], *helm_test_pods(items)):
        assert each["metadata"]["labels"]["team"] == "1"
    # An upgrade cannot change a selector.
    assert "team" not in agent["selector"]["matchLabels"] | scheduler["selector"]["matchLabels"]


def test_values_that_a_reused_release_lacks_change_nothing():
    optional = [
        "podLabels",
        "openshift",
        "monitoring",
        "agent.nodeSelector",
        "agent.tolerations",
        "agent.device",
        "agent.env",
        "limiter",
        "test.limitMemory",
    ]
    assert render(dict.fromkeys(optional)) == render()
    assert not [
        each for each in containers(render({"borrowing.holderLimits": None}))["gpupack"]["args"] if "-limit=" in each
    ]


def test_the_agents_variables_are_added_as_text_and_replace_the_charts_own():
    given = {"DP_DISABLE_HEALTHCHECKS": "48,79", "NUMBER": 10000000, "NVIDIA_DRIVER_CAPABILITIES": ""}
    (agent,) = only(render({"agent.env": given}), "DaemonSet")["spec"]["template"]["spec"]["containers"]
    found = sorted((each["name"], each["value"]) for each in agent["env"] if each["name"] in given)
    assert found == [(name, str(value)) for name, value in given.items()]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image.repository": ""}, "Set image.repository: no gpupack image is published"),
        ({"devices.runtimeclass": "nvidia"}, "runtimeclass"),
        ({"devices.prefix": "nvidia.com/gpu"}, "devices.prefix"),
        ({"devices.prefix": "", "devices.cdiAnnotations": True}, "needs a CDI kind in devices.prefix"),
        ({"scheduler.name": "default-scheduler"}, "scheduler.name"),
        ({"agent.nodeLabels": []}, "agent.nodeLabels"),
        ({"borrowing.holderImage": ""}, "borrowing.holderImage"),
        ({"replicas": 0}, "replicas"),
        ({"agent.nodeLabels": ["a=b=c"]}, "agent.nodeLabels"),
        ({"agent.device": "a.b/gpu="}, "agent.device"),
        ({"agent.env": {"NODE_NAME": "a"}}, "NODE_NAME"),
        ({"podLabels": {"app.kubernetes.io/component": "scheduler"}}, "app.kubernetes.io/component"),
        ({"podLabels": {"team": "a,b"}}, "podLabels"),
        ({"borrowing.holderLimits": {"nvidia.com/gpu": 2}}, "holderLimits"),
        ({"monitoring.podmonitor": True}, "podmonitor"),
        ({"monitoring.prometheusRule": True}, "needs monitoring.podMonitor"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, message):
    with pytest.raises(ChartError, match=message):
        render(values)


@pytest.mark.parametrize("kind", ["requests", "limits"])
def test_every_pod_of_the_chart_is_admitted_under_a_quota(api, cleanup, kind):
    namespace, amounts = f"quota-on-{kind}", {"cpu": "1", "memory": "1Gi"}
    limits = {f"{part}.resources.limits": amounts for part in ("gpupack", "scheduler", "agent")}
    items = render({"devices.runtimeClass": "", **(limits if kind == "limits" else {})}, namespace)
    hard = {f"{kind}.cpu": "10", f"{kind}.memory": "10Gi"}
    metadata = {"name": "quota", "namespace": namespace}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}
    make_namespace(api, namespace)
    stored = cleanup.enter_context(created(api, quota))
    api.call("PUT", f"{url_of(quota)}/status", stored | {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})

    def refusal(spec):
        reply = api.send("POST", f"{pods_path(namespace)}?dryRun=All", {"metadata": {"name": "a"}, "spec": spec})
        return "" if reply.status == 201 else reply.json()["message"]

    wait_until(lambda: "must specify" in refusal({"containers": [{"name": "a", "image": "a"}]}), "the quota to apply")
    pods = [*helm_test_pods(items), *(only(items, each)["spec"]["template"] for each in ("Deployment", "DaemonSet"))]
    assert [refusal(each["spec"]) for each in pods] == [""] * 4


def annotate(api, item, annotations, subresource=""):
    """The refusal, or ''."""
    try:
        api.patch(item, {"metadata": {"annotations": annotations}}, subresource)
    except HttpError as error:
        return str(error)
    return ""


def apply_policy(api, cleanup, name, is_enforced):
    # The API server takes a moment to notice a policy's coming or going.
    cleanup.callback(wait_until, lambda: not is_enforced(), "the policy to go")
    items = render()
    for kind, path in POLICY_PATHS.items():
        api.call("POST", path, only(items, kind, name))
        cleanup.callback(api.call, "DELETE", f"{path}/{name}")
    wait_until(is_enforced, "the policy to apply")


@pytest.fixture
def guarded_pod(api, cleanup):
    """A pod with all of gpupack's annotations, under the chart's policy."""
    item = api.create(pod("guarded", annotations=dict.fromkeys(GUARDED, "1")))
    probe = api.create(pod("probe"))
    values = map(str, itertools.count())

    def is_enforced():
        return annotate(api, probe, {GUARDED[0]: next(values)})

    apply_policy(api, cleanup, "gpupack-annotations", is_enforced)
    return item


def test_users_cannot_add_change_or_remove_what_gpupack_writes(api, guarded_pod):
    bare = api.create(pod("bare"))
    for key, subresource in itertools.product(GUARDED, ["", "status"]):
        for item, value in [(bare, "1"), (guarded_pod, "2"), (guarded_pod, None)]:
            assert f"only gpupack may write the annotation {key}" in annotate(api, item, {key: value}, subresource)
    assert "only gpupack may write" in annotate(api, guarded_pod, None)


def test_the_policy_blocks_no_other_update(api, guarded_pod):
    others = ["note", "gpupack.io/policy", "gpupack.io/allocation-note", "my-devices.gpupack.io/main"]
    for item in (guarded_pod, api.create(pod("bare"))):
        for value in ("1", "2", None):
            assert annotate(api, item, dict.fromkeys(others, value)) == ""
        assert annotate(api, item, {f"note-{number}": "" for number in range(5000)}) == ""
        assert api.patch(item, {"metadata": {"labels": {"a": "b"}}})["metadata"]["labels"] == {"a": "b"}
        assert api.patch(item, {"status": {"phase": "Running"}}, "status")["status"]["phase"] == "Running"


def test_the_nri_annotation_is_guarded_only_on_pods_with_shares(api, guarded_pod):
    key = "nvidia.cdi.k8s.io/container.main"
    assert f"only gpupack may write the annotation {key}" in annotate(
        api, api.create(pod("s", share("1Gi"))), {key: "1"}
    )
    assert annotate(api, guarded_pod, {key: "1"}) == ""


def test_the_agent_can_change_only_its_two_annotations_on_its_own_node(api, cleanup):
    own, other = (api.create(node(name, {"a": "b"})) for name in ("own", "other"))
    assert annotate(api, own, {"note": "1"}) == ""

    def refusal(item, change, runs_on="own"):
        headers = {
            "Content-Type": "application/merge-patch+json",
            "Impersonate-User": "system:serviceaccount:gpupack:gpupack-agent",
            "Impersonate-Group": "system:masters",
            **({"Impersonate-Extra-authentication.kubernetes.io%2Fnode-name": runs_on} if runs_on else {}),
        }
        reply = api.send("PATCH", path_of(item), change, headers)
        return "" if reply.status == 200 else str(reply.body)

    ours = {"metadata": {"annotations": {INVENTORY: "{}", REPORT: "{}"}}}
    apply_policy(api, cleanup, "gpupack-agent", lambda: refusal(other, ours))
    assert refusal(own, ours) == ""
    assert "only the Node that it runs on" in refusal(other, ours)
    assert "only the Node that it runs on" in refusal(own, ours, runs_on=None)
    for change in (
        {"spec": {"unschedulable": True}},
        {"metadata": {"annotations": {"note": None}}},
        {"metadata": {"annotations": {"gpupack.io/clear-faults": "1"}}},
        {"metadata": {"labels": {"a": "c"}}},
        {"metadata": {"finalizers": ["a.b/c"]}},
        {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}},
    ):
        assert "only its two annotations" in refusal(own, change)
    assert annotate(api, other, {"note": "1"}) == ""


def test_gpupack_can_change_a_node_only_to_ask_for_a_measurement(api, cleanup):
    item = api.create(node("a", {"a": "b"}))
    headers = {
        "Content-Type": "application/merge-patch+json",
        "Impersonate-User": "system:serviceaccount:gpupack:gpupack",
        "Impersonate-Group": "system:masters",
    }

    def is_refused(change):
        return api.send("PATCH", f"{path_of(item)}?dryRun=All", change, headers).status == 403

    apply_policy(api, cleanup, "gpupack-backstop", lambda: is_refused({"spec": {"unschedulable": True}}))
    assert is_refused({"metadata": {"labels": {"a": "c"}}})
    assert is_refused({"metadata": {"annotations": {REPORT: "{}"}}})
    assert not is_refused({"metadata": {"annotations": {"internal.gpupack.io/measure": "1"}}})


def test_only_the_account_of_the_release_is_exempt(api, guarded_pod):
    def status_for(account):
        headers = {
            "Content-Type": "application/merge-patch+json",
            "Impersonate-User": f"system:serviceaccount:{account}",
            "Impersonate-Group": "system:masters",
        }
        return api.send(
            "PATCH", path_of(guarded_pod), {"metadata": {"annotations": {GUARDED[0]: None}}}, headers
        ).status

    assert [status_for(account) for account in ("default:gpupack", "gpupack:default", "gpupack:gpupack")] == [
        403,
        403,
        200,
    ]


CARD_A, CARD_B = "GPU 0: Tesla T4 (UUID: GPU-aa)", "GPU 1: Tesla T4 (UUID: GPU-bb)"
SLICE_C, SLICE_D = "  MIG 1g.10gb Device 0: (UUID: MIG-cc)", "  MIG 1g.10gb Device 1: (UUID: MIG-dd)"


@pytest.mark.parametrize(
    ("assigned", "listing", "status", "message"),
    [
        ("runtime.nvidia.com/gpu=GPU-aa", [CARD_A], 0, "exactly its device: GPU-aa"),
        ("MIG-cc", [CARD_A, SLICE_C], 0, "exactly its device: MIG-cc"),
        ("GPU-aa", [CARD_B], 1, "devices.prefix"),
        ("GPU-aa", [CARD_A, CARD_B], 1, "sees GPU-aa GPU-bb"),
        ("MIG-cc", [CARD_A, SLICE_C, SLICE_D], 1, "sees MIG-cc MIG-dd"),
        ("GPU-aa", ["No devices found."], 1, "sees nothing"),
        ("GPU-aa", None, 1, "Set devices.runtimeClass"),
        ("", [CARD_A], 1, "assigned no device"),
    ],
)
def test_the_device_check_names_what_is_wrong(tmp_path, assigned, listing, status, message):
    for name in ("grep", "sort", "tr"):
        (tmp_path / name).symlink_to(find_program(name))
    if listing:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in listing))
        (tmp_path / "nvidia-smi").chmod(0o755)
    command, env = ["/bin/sh", CHART / "files/check-device.sh"], {"PATH": str(tmp_path), "ASSIGNED": assigned}
    done = subprocess.run(command, env=env, check=False, capture_output=True, text=True)
    assert (done.returncode, message in done.stdout) == (status, True), done.stdout


def test_gpupack_can_create_only_pods_as_harmless_as_a_holder(api, cleanup):
    def refusal(container, **spec):
        container = {
            "name": "hold",
            "image": "pause",
            "securityContext": {"allowPrivilegeEscalation": False},
        } | container
        item = {"metadata": {"name": "holder"}, "spec": {"containers": [container], **spec}}
        headers = {"Impersonate-User": "system:serviceaccount:gpupack:gpupack", "Impersonate-Group": "system:masters"}
        reply = api.send("POST", "/api/v1/namespaces/default/pods?dryRun=All", item, headers)
        return "" if reply.status == 201 else str(reply.body)

    apply_policy(api, cleanup, "gpupack-holders", lambda: refusal({}, hostPID=True))
    assert refusal({}) == ""
    limits = {"cpu": "0", "memory": "32Mi", "nvidia.com/gpu": "1"}
    assert refusal({"resources": {"requests": limits | {"memory": "16Mi"}, "limits": limits}}) == ""
    assert "only holders" in refusal({"command": ["sh"]})
    assert "only holders" in refusal({"securityContext": {"allowPrivilegeEscalation": True}})
    assert "only holders" in refusal({}, volumes=[{"name": "root", "hostPath": {"path": "/"}}])
    assert "only holders" in refusal({}, serviceAccountName="gpupack-agent")
