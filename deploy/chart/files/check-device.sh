#!/bin/sh
# Run by `helm test`: nvidia-smi must list exactly the device in $ASSIGNED, the pod's devices annotation.
# NVIDIA_VISIBLE_DEVICES cannot tell, since some runtimes ignore it and others overwrite it.

fail() {
    printf '%s\n' "FAILED: $1" "$2" "See \"How the device reaches the container\" in docs/start/install.md."
    exit 1
}

uuids() { grep -oE "$1-[0-9A-Za-z-]+" | sort | tr '\n' ' '; }

[ -n "$ASSIGNED" ] || fail "gpupack assigned no device to this pod." "Check that its webhook is installed."

listing=$(nvidia-smi -L 2>&1) ||
    fail "the container got no GPU: $listing" \
        "Set devices.runtimeClass to NVIDIA's RuntimeClass, or devices.cdiAnnotations=true if NRI injects devices."

# A slice is listed under its card, whose UUID the annotation does not hold.
case $ASSIGNED in
*MIG-*) kind=MIG ;;
*) kind=GPU ;;
esac
assigned=$(echo "$ASSIGNED" | uuids $kind)
seen=$(echo "$listing" | grep -oE 'UUID: [^)]+' | uuids $kind)

[ "$seen" = "$assigned" ] ||
    fail "gpupack assigned ${assigned}but the container sees ${seen:-nothing}" \
        "Change devices.prefix (empty for a runtime in legacy mode), or else devices.runtimeClass."
echo "The container sees exactly its device: $seen"
