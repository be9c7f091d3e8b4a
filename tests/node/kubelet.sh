#!/bin/bash
# Usage: kubelet.sh DIRECTORY start [OPTION...]
#        kubelet.sh DIRECTORY stop
# Starts or stops the kubelet of the cluster that cluster.sh runs in DIRECTORY. Its containers run on without it.
set -euo pipefail

readonly dir=$1 action=$2 plugin_socket=/var/lib/kubelet/device-plugins/kubelet.sock
shift 2

if [[ $(hostname) != gpu-a || ! -e $dir/kubelet.yaml ]]; then
    echo "$0 runs only on the node that cluster.sh makes." >&2
    exit 2
fi

if [[ $action == stop ]]; then
    start-stop-daemon --stop --pidfile /run/kubelet.pid --remove-pidfile --retry TERM/20/KILL/20
    rm -f $plugin_socket
else
    # Without its address, each status update would wait ten seconds for a DNS answer.
    start-stop-daemon --start --pidfile /run/kubelet.pid --make-pidfile --background --output "$dir/kubelet.log" \
        --startas "$(command -v kubelet)" -- --config "$dir/kubelet.yaml" --kubeconfig "$dir/kubeconfig" \
        --node-ip=192.0.2.1 "$@"
    # It first removes the sockets of all device plugins, so none may start before this one is there.
    timeout 180 sh -c "until [ -S $plugin_socket ]; do sleep 0.1; done"
fi
