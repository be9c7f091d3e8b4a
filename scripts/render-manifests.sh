#!/bin/bash
# Prints deploy/gpupack.yaml: the Helm chart with its defaults, for those who do not use Helm.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.tools/bin

cat <<END
# Made from deploy/chart by \`make manifests\`. Set both images before applying it, as docs/start/install.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: gpupack
END
# Versions of Helm differ in their blank lines.
helm template gpupack deploy/chart --namespace gpupack --skip-tests --kube-version 1.34.3 \
    --set image.repository=registry.invalid/gpupack | sed '/^$/d'
