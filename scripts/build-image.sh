#!/bin/bash
# Usage: scripts/build-image.sh NAME:TAG [BUILD_OPTION...]
# Builds deploy/Containerfile with IMAGE_BUILDER, or else the first of Docker, Podman and Buildah that works.
set -euo pipefail
cd "$(dirname "$0")/.."
readonly image=$1
shift

faults=()
for builder in ${IMAGE_BUILDER:-docker podman buildah}; do
    if ! command -v "$builder" >/dev/null; then
        faults+=("$builder: not installed")
    # A Docker client with no engine answers --version, but not this.
    elif ! answer=$("$builder" info 2>&1 >/dev/null); then
        faults+=("$builder: ${answer%%$'\n'*}")
    else
        # Docker before version 23 needs this for RUN --mount.
        DOCKER_BUILDKIT=1 "$builder" build --file=deploy/Containerfile --tag="$image" "$@" .
        echo "Built $image. To publish it: $builder push $image"
        exit
    fi
done

echo "Nothing here can build an image. Install or start Docker, Podman or Buildah." >&2
printf '  %s\n' "${faults[@]}" >&2
exit 1
