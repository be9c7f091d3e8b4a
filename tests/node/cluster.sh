#!/bin/bash
# Usage: cluster.sh DIRECTORY
# Runs a one-node Kubernetes cluster until it is killed. cluster.py starts it, as process 1 of new namespaces that
# have no route out. DIRECTORY holds the images to load (*.tar), and gets `kubeconfig`, the logs and at last `ready`.
# CNI_DIR names the folder of CNI plugins.
# There is no kube-proxy and no DNS. Pods reach the API server as usual, and it reaches a Service by its endpoints.
set -euo pipefail

if (($$ != 1)); then
    echo "$0 changes mounts and the network, so it runs only in the namespaces that cluster.py makes." >&2
    exit 2
fi

readonly address=192.0.2.1 dir=$1
export KUBECONFIG=$dir/kubeconfig

await() {
    local deadline=$((SECONDS + 180))
    until "$@" &>/dev/null; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            tail -n 5 "$dir"/kube*.log "$dir/etcd.log" >&2
            exit 1
        fi
        sleep 0.5
    done
}

start() { "$@" &>"$dir/$1.log" & }

isolate() {
    mount --make-rprivate /
    for path in /run /var/log /var/lib /sys/fs/cgroup; do mount -t tmpfs tmpfs "$path"; done
    mount --make-rshared /var/lib
    mount --make-rshared /run
    for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
        mkdir "/sys/fs/cgroup/$controller"
        mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
    done
    # The kubelet insists on these machine-wide values, so it is shown private files that hold them.
    for path in /proc/sys/vm /proc/sys/kernel; do mount --bind -o ro "$path" "$path"; done
    for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
        file=$(mktemp -p /run)
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    hostname gpu-a
    ip link set lo up
    ip link add node0 type veth peer name node1
    ip addr add $address/28 dev node0
    ip link set node0 up
    ip link set node1 up
    ip route add default dev node0
}

start_control_plane() {
    openssl genrsa -out "$dir/sa.key" 2048 2>/dev/null
    echo 'admin,admin,1,system:masters' >"$dir/tokens"
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://$address", certificate-authority: $dir/apiserver.crt}}]
users: [{name: c, user: {token: admin}}]
contexts: [{name: c, context: {cluster: c, user: c}}]
current-context: c
END
    cat >"$dir/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
  - {level: Metadata, verbs: [create], resources: [{resources: [pods]}]}
END
    start etcd --data-dir=/var/lib/etcd
    # The first address of the service range is the node's own, so pods find the API server without kube-proxy.
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=$address --secure-port=443 \
        --service-cluster-ip-range=192.0.2.0/28 --enable-aggregator-routing --cert-dir="$dir" --allow-privileged \
        --token-auth-file="$dir/tokens" --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
        --service-account-key-file="$dir/sa.key" --service-account-signing-key-file="$dir/sa.key" \
        --service-account-issuer=https://kubernetes.default.svc \
        --audit-policy-file="$dir/audit.yaml" --audit-log-path="$dir/audit.jsonl"
    await kubectl get --raw /readyz
    start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
        --root-ca-file="$dir/apiserver.crt" --service-account-private-key-file="$dir/sa.key" \
        --flex-volume-plugin-dir="$dir/volume-plugins" --kube-api-qps=200
    start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

start_containerd() {
    mkdir "$dir/cni"
    cat >"$dir/cni/pods.conflist" <<END
{"cniVersion": "0.3.1", "name": "pods", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "$address/32"}]}}]}
END
    # The handler named nvidia stands in for NVIDIA's runtime.
    cat >"$dir/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local.test/busybox:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_cgroup = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${CNI_DIR:?}"
conf_dir = "$dir/cni"
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$(dirname "$0")/nvidia-runtime.sh"}
END
    FAKE_DRIVER=$dir/driver start containerd --config "$dir/containerd.toml"
    await ctr version
    for image in "$dir"/*.tar; do
        ctr -n k8s.io images import --snapshotter native "$image"
        rm "$image"
    done
}

start_kubelet() {
    cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {}
failSwapOn: false
nodeStatusUpdateFrequency: 1s
makeIPTablesUtilChains: false
volumePluginDir: $dir/volume-plugins
featureGates: {KubeletInUserNamespace: true}
END
    "$(dirname "$0")/kubelet.sh" "$dir" start
    await kubectl wait --for=condition=Ready node/gpu-a --timeout=1s
    await kubectl get serviceaccount default
    kubectl apply -f - <<<'{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"},
        "handler": "nvidia"}'
}

isolate
start_control_plane
start_containerd
start_kubelet
touch "$dir/ready"
wait
