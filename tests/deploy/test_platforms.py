"""The value files of deploy/platforms, on a real API server and with gpupack run as the chart runs it."""

import re
import subprocess
from urllib.parse import urlencode

import pytest

from tests.extender.webhook.conftest import refusal, runtime_class, submit, typed
from tests.support.admission import NAMESPACE, created, make_namespace, url_of
from tests.support.chart import CHART, containers, helm_test_pods, only, render, set_options
from tests.support.gpupack import gpupack_binary, limiter_dir
from tests.support.kube_api import LEASES, NODES, pods_path
from tests.support.lending import lending_node
from tests.support.objects import annotation_of, card, name_of, node, share
from tests.support.process import ROOT, find_program, free_ports, wait_until

pytest_plugins = ["tests.support.cluster"]
pytestmark = pytest.mark.usefixtures("helm")

PLATFORMS = ROOT / "deploy/platforms"
RUNTIME, PLUGIN = "runtime.nvidia.com/gpu=", "k8s.device-plugin.nvidia.com/gpu="
MANAGEMENT = "management.nvidia.com/gpu=all"
# The RuntimeClass, what comes before a pod's card, and the agent's device.
FORMS = {
    "operator": ("nvidia", RUNTIME, MANAGEMENT),
    "operator-nri": (None, PLUGIN, MANAGEMENT),
    "gke-operator": ("nvidia", PLUGIN, MANAGEMENT),
    "gke": (None, RUNTIME, f"{RUNTIME}all"),
    "eks": (None, RUNTIME, f"{RUNTIME}all"),
    "aks": (None, RUNTIME, f"{RUNTIME}all"),
    "openshift": ("nvidia", RUNTIME, MANAGEMENT),
    "k3s": ("nvidia", RUNTIME, f"{RUNTIME}all"),
}
CDI = "nvidia.cdi.k8s.io/container."


def rendered(platform, values=None):
    return render(values, options=[f"--values={PLATFORMS / platform}.yaml"])


def agent_of(items):
    return only(items, "DaemonSet")["spec"]["template"]


@pytest.fixture
def platform_cluster(api, cleanup):
    """platform_cluster(platform) gives the cluster the RuntimeClass that the platform has, if any."""
    make_namespace(api, NAMESPACE)
    return lambda platform: FORMS[platform][0] and cleanup.enter_context(created(api, runtime_class("nvidia")))


@pytest.fixture
def run_sharer(control_plane, api, cluster, cleanup, start_gpupack):
    """run_sharer(items) runs gpupack with their arguments, and gives a bound sharer, its card's UUID and its holder."""

    def run(items):
        (port,) = free_ports(1)
        configuration = only(items, "MutatingWebhookConfiguration")
        for each in configuration["webhooks"]:
            each["clientConfig"] = {"url": f"https://127.0.0.1:{port}{each['clientConfig']['service']['path']}"}
        cleanup.callback(wait_until, lambda: not refusal(api, typed(share("1Gi"))), "the webhook to be forgotten")
        cleanup.callback(api.send, "DELETE", f"{LEASES.replace('kube-system', NAMESPACE)}/gpupack")
        for item in (only(items, "Secret"), only(items, "PriorityClass"), configuration):
            cleanup.enter_context(created(api, item))
        gpu = card()
        cluster.add([lending_node("a", [gpu])])
        # There is no pod network here, and the test plays the scheduler.
        kept = (
            each.replace("/usr/lib/gpupack", str(limiter_dir()))
            for each in containers(items)["gpupack"]["args"][1:]
            if not re.search("-listen=|-scheduler-lease=", each)
        )
        gpupack = start_gpupack(*kept, f"--webhook-listen=127.0.0.1:{port}", f"--kubeconfig={control_plane.kubeconfig}")

        def is_mutated():
            trial = api.send("POST", f"{pods_path()}?dryRun=All", typed(share("1Gi")))
            return trial.status == 201 and trial.json()["spec"]["schedulerName"] == "gpupack"

        wait_until(is_mutated, "the webhook to answer")
        sharer = submit(api, typed(share("1Gi")))
        assert gpupack.schedule(sharer, ["a"]) == "a"
        (holder,) = cluster.holders()
        return api.wait_bound(sharer), gpu["uuid"], holder

    return run


def test_every_file_is_tested_and_has_its_line_in_the_manual():
    manual = (ROOT / "docs/start/platforms.md").read_text()
    named = set(re.findall(r"--values deploy/platforms/(\S+)\.yaml", manual))
    assert {path.stem for path in PLATFORMS.iterdir()} == FORMS.keys() == named


@pytest.mark.parametrize("platform", FORMS)
def test_the_api_server_accepts_every_object_and_pod(api, platform_cluster, platform):
    platform_cluster(platform)
    items = rendered(platform)
    for kind in ("Deployment", "DaemonSet"):
        template = only(items, kind)["spec"]["template"]
        metadata = template["metadata"] | {"name": kind.lower(), "namespace": NAMESPACE}
        items.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    for item in items:
        reply = api.send("POST", f"{url_of(item).rpartition('/')[0]}?dryRun=All&fieldValidation=Strict", item)
        assert reply.status == 201, reply.body


@pytest.mark.parametrize("platform", FORMS)
def test_the_agent_gets_the_platforms_device_and_can_read_mig_cards(platform):
    runtime, _, device = FORMS[platform]
    template = agent_of(rendered(platform))
    (agent,) = template["spec"]["containers"]
    env = {each["name"]: each.get("value") for each in agent["env"]}
    assert (template["spec"].get("runtimeClassName"), env["NVIDIA_VISIBLE_DEVICES"]) == (runtime, device)
    assert annotation_of(template, f"{CDI}agent") == (device if platform == "operator-nri" else None)
    assert agent["securityContext"]["privileged"]
    mounted = {each["name"]: each["hostPath"]["path"] for each in template["spec"]["volumes"]}
    libraries = [
        mounted[each["name"]] for each in agent["volumeMounts"] if each["mountPath"] == env.get("LD_LIBRARY_PATH")
    ]
    assert libraries == (["/home/kubernetes/bin/nvidia/lib64"] if platform == "gke" else [])


# Under GKE's own plugin there are no sharers.
@pytest.mark.parametrize("platform", [each for each in FORMS if each != "gke"])
def test_a_sharer_gets_the_platforms_device_form(platform_cluster, run_sharer, platform):
    platform_cluster(platform)
    runtime, prefix, _ = FORMS[platform]
    sharer, uuid, holder = run_sharer(rendered(platform))
    (source,) = (
        each["valueFrom"] for each in sharer["spec"]["containers"][0]["env"] if each["name"] == "NVIDIA_VISIBLE_DEVICES"
    )
    visible = annotation_of(sharer, source["fieldRef"]["fieldPath"].split("'")[1])
    assert (sharer["spec"].get("runtimeClassName"), visible) == (runtime, prefix + uuid)
    assert annotation_of(sharer, f"{CDI}main") == (visible if platform == "operator-nri" else None)
    assert holder["spec"]["securityContext"].get("runAsUser") == (None if platform == "openshift" else 65534)


def test_holders_get_the_charts_limits_secrets_and_labels(platform_cluster, run_sharer):
    platform_cluster("eks")
    secrets, labels = [{"name": "one"}, {"name": "two"}], {"example.com/team": "ml", "flag": ""}
    values = {
        "borrowing.holderLimits": {"cpu": 0.1, "memory": 67108864},
        "imagePullSecrets": secrets,
        "podLabels": labels,
    }
    *_, holder = run_sharer(rendered("eks", values))
    assert holder["spec"]["imagePullSecrets"] == secrets
    assert holder["metadata"]["labels"] == labels | {"internal.gpupack.io/holder": "true"}
    assert holder["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", "memory": "16Mi", "nvidia.com/gpu": "1"},
        "limits": {"cpu": "100m", "memory": "67108864", "nvidia.com/gpu": "1"},
    }


@pytest.mark.parametrize(
    "option", ["memory-limit=15Mi", "memory-limit=much", "cpu-limit=-1", "labels=a,b=c", "labels==a", "user=0"]
)
def test_an_option_that_could_make_no_holder_is_refused_at_the_start(tmp_path, option):
    command = [gpupack_binary(), "serve", f"--cluster={tmp_path}/absent", f"--holder-{option}"]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=30)
    assert (done.returncode, f"--holder-{option.partition('=')[0]}" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "options", [[f"--values={PLATFORMS}/openshift.yaml"], ["--api-versions=security.openshift.io/v1"]]
)
def test_on_openshift_only_the_agent_names_a_user_and_it_may(options):
    def facts(items):
        pods = [only(items, "Deployment")["spec"]["template"], *helm_test_pods(items), agent_of(items)]
        users = [re.findall(r"'(?:runAsUser|runAsGroup|fsGroup)': (\d+)", str(each)) for each in pods]
        usable = [
            (name_of(item), *rule["resourceNames"])
            for item in items
            for rule in item.get("rules", [])
            if rule["verbs"] == ["use"]
        ]
        return users, [annotation_of(each, "openshift.io/required-scc") for each in pods], usable

    sccs = ["restricted-v2"] * 3 + ["privileged"]
    assert facts(render(options=options)) == ([[], [], [], ["0"]], sccs, [("gpupack-agent", "privileged")])
    assert facts(render()) == ([["65532"] * 4, ["65532"] * 2, ["65532"] * 2, ["0"]], [None] * 4, [])


def test_the_agent_finds_gpu_nodes_and_keeps_off_those_where_it_cannot_start(api):
    present, deploy = {"nvidia.com/gpu.present": "true"}, "nvidia.com/gpu.deploy."
    wanted = [
        present,
        present | {"nvidia.com/gpu.workload.config": "container", f"{deploy}operands": "true"},
        present | {f"{deploy}sandbox-validator": "", f"{deploy}device-plugin": "paused-for-driver-upgrade"},
        {"nvidia.com/gpu.count": "8"},
        {"cloud.google.com/gke-accelerator": "nvidia-l4"},
        {"k8s.amazonaws.com/accelerator": "nvidia-tesla-t4"},
        {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"},
        {"eks.amazonaws.com/instance-gpu-manufacturer": "nvidia"},
        {"kubernetes.azure.com/accelerator": "nvidia"},
        {"karpenter.azure.com/sku-gpu-manufacturer": "nvidia"},
    ]
    every_label = {key: value for labels in wanted for key, value in labels.items()}
    unwanted = [
        {},
        {"nvidia.com/gpu.present": "false"},
        {"karpenter.k8s.aws/instance-gpu-manufacturer": "amd", "karpenter.k8s.aws/instance-gpu-count": "1"},
        {"kubernetes.azure.com/accelerator": "amd"},
        every_label | {"nvidia.com/gpu.workload.config": "vm-passthrough"},
        every_label | {"nvidia.com/gpu.workload.config": "vm-vgpu"},
        every_label | {f"{deploy}sandbox-validator": "true"},
        every_label | {f"{deploy}operands": "false"},
    ]
    api.create_all([node(str(number), labels) for number, labels in enumerate(wanted + unwanted)])

    def selected(term):
        """A term means what the label selector with the same words does."""
        words = (
            each["key"]
            if each["operator"] == "Exists"
            else f"{each['key']} {each['operator'].lower()} ({','.join(each['values'])})"
            for each in term["matchExpressions"]
        )
        return api.call("GET", f"{NODES}?{urlencode({'labelSelector': ','.join(words)})}")["items"]

    affinity = agent_of(render())["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    found = {int(name_of(each)) for term in affinity["nodeSelectorTerms"] for each in selected(term)}
    assert found == set(range(len(wanted)))


def test_helm_install_names_the_setting_for_a_missing_runtime_class(control_plane, api):
    def install(values):
        command = [find_program("helm"), "install", "gpupack", CHART, "--dry-run=server", f"--namespace={NAMESPACE}"]
        command += [f"--kubeconfig={control_plane.kubeconfig}", *set_options({"image.repository": "a", **values})]
        done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
        return done.returncode, 'no RuntimeClass "nvidia". Set devices.runtimeClass' in done.stdout + done.stderr

    assert install({}) == (1, True)
    # With no agent the chart starts, and plugin pods need no class.
    assert install({"agent.enabled": False}) == (0, True)
    assert install({"devices.runtimeClass": ""}) == (0, False)
    with created(api, runtime_class("nvidia")):
        assert install({}) == (0, False)
