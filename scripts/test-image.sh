#!/bin/bash
# Usage: scripts/test-image.sh base BASE.tar
#        scripts/test-image.sh build BASE.tar IMAGE.tar NAME:TAG
# Makes the image for tests/node with no registry. `base` bootstraps this machine's Debian release. `build` runs
# `make image` on that with Buildah, and saves the result. Both need root.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.tools/bin
readonly name=${4:-}

# Whatever the tools mount ends with this script.
[[ -n ${OWN_MOUNTS:-} ]] || OWN_MOUNTS=1 exec unshare --mount "scripts/${0##*/}" "$@"
work=$(mktemp -d)
mount -t tmpfs tmpfs "$work"
trap 'umount --lazy "$work" && rmdir "$work"' EXIT

debian_sources() {
    # shellcheck disable=SC2016 # apt expands these.
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' 'Identifier: Packages' |
        sort -u | grep .
}

# This machine's sources and proxies are lent to each step, so that none is left in an image.
lend_apt_settings() {
    mkdir "$work/sources" "$work/settings"
    debian_sources >/dev/null || apt-get -qq update || true
    if ! debian_sources >"$work/sources/debian.list"; then
        echo "apt has none of Debian's sources to bootstrap from." >&2
        exit 1
    fi
    apt-config dump | sed -n '/^Acquire::https\?::Proxy/Ip' >"$work/settings/proxies"
    echo 'Acquire::Languages "none";' >"$work/settings/languages"
}

bootstrap() {
    # shellcheck disable=SC2016 # mmdebstrap gives its hook the new root.
    TMPDIR=$work mmdebstrap --quiet --variant=apt --aptopt="$work/settings/proxies" \
        --dpkgopt='path-exclude=/usr/share/'{man,info,locale}'/*' \
        --customize-hook='cd "$1/etc" && rm -f apt/sources.list apt/apt.conf.d/99mmdebstrap resolv.conf hostname' \
        "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$1" - <"$work/sources/debian.list"
}

# Buildah gets a store of its own, and needs no container runtime.
set_up_buildah() {
    export CONTAINERS_STORAGE_CONF=$work/storage.conf BUILDAH_ISOLATION=chroot TMPDIR=$work
    export CONTAINERS_CONF=$work/containers.conf
    printf '[network]\nnetwork_config_dir = "%s"\n' "$work/networks" >"$CONTAINERS_CONF"
    printf '[storage]\ndriver = "overlay"\ngraphroot = "%s"\nrunroot = "%s"\n' "$work/store" "$work/run" \
        >"$CONTAINERS_STORAGE_CONF"
    # Nothing is pulled, so there is no signature to check.
    echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$work/policy.json"
    policy=--signature-policy=$work/policy.json
}

check_no_source_is_left() {
    local root
    root=$(buildah mount "$(buildah from "$policy" --pull-never "$name")")
    buildah inspect --type=image "$name" >"$work/metadata"
    cat "$work"/{sources,settings}/* | grep -oP '://([^/@]*@)?\K[^/:"]+' | sort -u >"$work/hosts"
    if grep -rlFf "$work/hosts" "$root"/{etc,var} "$work/metadata" || find "$root/var" | grep -Ff "$work/hosts"; then
        echo "These files of the image name one of this machine's package sources or proxies." >&2
        exit 1
    fi
}

build() {
    local base flags
    set_up_buildah
    base=$(buildah from "$policy" scratch)
    buildah add --quiet "$base" "$1" /
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
    buildah commit "$policy" --quiet --rm "$base" localhost/base
    flags=("$policy" --pull-never --volume="$work/sources:/etc/apt/sources.list.d:ro"
        --volume="$work/settings:/etc/apt/apt.conf.d:ro")
    make image IMAGE="$name" IMAGE_BUILDER=buildah IMAGE_BASE=localhost/base IMAGE_FLAGS="${flags[*]}"
    check_no_source_is_left
    rm -f "$2"
    buildah push "$policy" --quiet "$name" "docker-archive:$2:$name"
}

lend_apt_settings
case ${1:-} in
base) bootstrap "$2" ;;
build) build "$2" "$3" ;;
*)
    echo "usage: $0 base BASE.tar | build BASE.tar IMAGE.tar NAME:TAG" >&2
    exit 2
    ;;
esac
