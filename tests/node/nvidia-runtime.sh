#!/bin/bash
# Stands in for NVIDIA's container runtime: runc, after nvidia_runtime.py has edited a new container's bundle.
set -euo pipefail

if [[ " $* " =~ \ create\ .*--bundle\ ([^ ]+) ]]; then
    /usr/bin/python3 -IS "${0%/*}/nvidia_runtime.py" "${BASH_REMATCH[1]}/config.json" </dev/null
fi
exec runc "$@"
