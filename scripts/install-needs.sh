#!/bin/bash
# Usage: scripts/install-needs.sh build|run|unit|test|chart|fuzz|lint|deb|test-image|arm64
# Installs what that job needs and this machine lacks. Libraries and plain programs are installed with apt-get. Servers,
# whose packages would add system services, and what Debian does not have go into .tools.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.tools/bin
readonly python=${PYTHON:-/usr/bin/python3} kubernetes_version=1.34 helm_row="kubernetes-helm=4 program helm"
readonly unpacked=.tools/debian sysroot=.tools/arm64 cuda=.tools/cuda
readonly library_rows="libc6-dev header stdio.h
libmicrohttpd-dev library libmicrohttpd
libjansson-dev library jansson
libcurl4-gnutls-dev library libcurl
libgnutls28-dev library gnutls
libyaml-dev library yaml-0.1
libxxhash-dev library libxxhash
zlib1g-dev library zlib
uthash-dev header uthash.h
libcsv-dev header csv.h
libprotobuf-c-dev library libprotobuf-c"
read -ra compiler <<<"${CC:-cc} ${CPPFLAGS:-}"

program() { command -v "$1"; }
header() { "${compiler[@]}" -E -include "$1" -x c /dev/null; }
library() { pkg-config --exists "$1"; }
readable() { [[ -r $1 ]]; }
matches() { compgen -G "$1"; }
fuzzer() { "$1" -fsanitize=fuzzer,address -x c -o /dev/null - <<<'int LLVMFuzzerTestOneInput(void) { return 0; }'; }
cni_plugin() { [[ -x /usr/lib/cni/$1 || -x $unpacked/usr/lib/cni/$1 ]]; }
shared_object() { PATH=$PATH:/sbin ldconfig --print-cache | grep -F "$1"; }
in_sysroot() { grep -Fx "$1" "$sysroot/packages"; }
in_cuda() { matches "$cuda/conda-meta/$1-*.json"; }
module() { "$python" -c "import $1"; }

# Reads rows of "PACKAGE PROBE ARGUMENT" and prints each package whose probe fails.
lacking() {
    local package probe argument
    while read -r package probe argument; do
        "$probe" "$argument" &>/dev/null || echo "$package"
    done
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || { echo "$output" >&2; return 1; }
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@"
}

# A parallel make runs several copies of this script, and neither installer can run twice at once.
take_turn() {
    exec 9<"scripts/${0##*/}"
    flock 9
}

apt_install() { apt_get install --yes --no-install-recommends "$@"; }

# Runs none of the packages' scripts and fetches nothing that they depend on, which suits programs written in Go.
apt_unpack() (
    local downloads package path
    downloads=$(mktemp -d)
    trap 'rm -rf "$downloads"' EXIT
    (cd "$downloads" && quietly apt-get -q download "$@")
    mkdir -p "$unpacked" .tools/bin
    for package in "$downloads"/*.deb; do
        dpkg-deb --extract "$package" "$unpacked"
    done
    for path in "$unpacked"/usr/bin/*; do
        [[ ! -e $path ]] || ln -sf "../${path#.tools/}" .tools/bin/
    done
)

# Unpacks arm64 packages with all that they depend on. apt keeps its state apart, so dpkg gains no architecture.
apt_sysroot() (
    local state options package link
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$state"/{lists,archives}/partial "$sysroot"
    touch "$state/status"
    options=(-q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
        -o Dir::State::status="$state/status" -o Dir::Cache="$state")
    quietly apt-get "${options[@]}" update || true
    quietly apt-get "${options[@]}" install --download-only --yes --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$sysroot"
    done
    # An absolute link would lead to this machine's own files.
    find "$sysroot" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$sysroot$(readlink "$link")" "$link"
    done
    # Debian 13's packages take this link for granted.
    [[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
    printf '%s\n' "$@" >>"$sysroot/packages"
)

# with_apt WORD FUNCTION: gives FUNCTION the packages that are lacking.
with_apt() {
    local packages
    mapfile -t packages < <(lacking)
    ((${#packages[@]})) || return 0
    if ! program apt-get >/dev/null; then
        echo "Not found, and there is no apt-get to install them (Debian's names): ${packages[*]}" >&2
        return 0
    fi
    take_turn
    echo "$1 ${packages[*]}"
    # One broken source fails the update, though the packages may come from another.
    apt_get update || true
    "$2" "${packages[@]}"
}

from_debian() { with_apt Installing apt_install; }
unpacked_from_debian() { with_apt "Unpacking into .tools:" apt_unpack; }
arm64_from_debian() { with_apt "Unpacking into $sysroot:" apt_sysroot; }

# from_conda_forge [FOLDER [OPTION...]]
from_conda_forge() {
    local packages prefix=${1:-.tools}
    mapfile -t packages < <(lacking)
    ((${#packages[@]})) || return 0
    if ! program micromamba >/dev/null; then
        echo "Not found: ${packages[*]}. Put them on PATH, or install micromamba to get them from conda-forge." >&2
        return 1
    fi
    from_debian <<<"ca-certificates readable /etc/ssl/certs/ca-certificates.crt"
    take_turn
    echo "Installing ${packages[*]} into $prefix"
    # This file marks the folder as an environment. micromamba will not create one where other files already are.
    mkdir -p "$prefix/conda-meta"
    touch "$prefix/conda-meta/history"
    quietly micromamba install --yes --prefix "$PWD/$prefix" --override-channels --channel conda-forge "${@:2}" \
        "${packages[@]}"
}

from_npm() {
    [[ package-lock.json -nt node_modules/.package-lock.json ]] || return 0
    take_turn
    echo "Installing eslint and typescript into node_modules"
    quietly npm ci --ignore-scripts --no-audit --no-fund
}

case ${1:-} in
build)
    from_debian <<END
gcc program ${compiler[0]}
pkg-config program pkg-config
$library_rows
protobuf-c-compiler program protoc-c
END
    ;;
run) from_debian <<<"python3 module http.client" ;;
deb) from_debian <<<"dpkg-dev program dpkg-shlibdeps" ;;
unit) from_debian <<<"libcmocka-dev library cmocka" ;;
test)
    from_debian <<END
python3-pytest module pytest
python3-yaml module yaml
python3-grpcio module grpc
python3-jsonschema module jsonschema
openssl program openssl
chromium program chromium
chromium-driver program chromedriver
python3-selenium module selenium
musl-tools program musl-gcc
END
    unpacked_from_debian <<END
prometheus program prometheus
etcd-server program etcd
END
    # Debian 12 has this in the package above.
    unpacked_from_debian <<<"promtool program promtool"
    # The tests that need these are skipped without them, except in CI.
    if ! from_conda_forge <<END; then
kubernetes-server=$kubernetes_version program kube-apiserver
kubernetes-client=$kubernetes_version program kubectl
cuda-nvml-dev matches .tools/targets/*/include/nvml.h
$helm_row
END
        [[ -z ${CI:-} ]] || exit 1
    fi
    # For the limiter: NVIDIA's driver, headers, stub and Python packages, and glibc 2.28. What they depend on is
    # hundreds of megabytes that the tests do not use.
    if [[ $(uname -m) == x86_64 ]] && ! from_conda_forge "$cuda" --no-deps <<END; then
cuda-compat-impl=595.45.04 in_cuda cuda-compat-impl
cuda-cudart-dev_linux-64=13.2.75 in_cuda cuda-cudart-dev_linux-64
cuda-driver-dev_linux-64=13.2.75 in_cuda cuda-driver-dev_linux-64
cuda-bindings=13.2.0=py3$("$python" -c 'import sys; print(sys.version_info.minor)')* in_cuda cuda-bindings
cuda-pathfinder=1.4.3 in_cuda cuda-pathfinder
nvidia-ml-py=13.595.45 in_cuda nvidia-ml-py
sysroot_linux-64=2.28 in_cuda sysroot_linux-64
END
        [[ -z ${CI:-} ]] || exit 1
    fi
    # Only root can run the one-node cluster.
    ((EUID == 0)) || exit 0
    from_debian <<END
runc program runc
busybox-static program busybox
iproute2 program ip
END
    unpacked_from_debian <<END
containerd program containerd
containernetworking-plugins cni_plugin ptp
END
    ;;
test-image)
    from_debian <<END
mmdebstrap program mmdebstrap
libgpgme11 shared_object libgpgme.so.11
libdevmapper1.02.1 shared_object libdevmapper.so.1.02.1
libseccomp2 shared_object libseccomp.so.2
END
    # Installing it would bring the CNI plugins' DHCP service.
    unpacked_from_debian <<<"buildah program buildah"
    ;;
arm64)
    from_debian <<END
gcc-aarch64-linux-gnu program aarch64-linux-gnu-gcc
libc6-dev-arm64-cross readable /usr/aarch64-linux-gnu/include/errno.h
qemu-user program qemu-aarch64
END
    arm64_from_debian <<END
$(awk '{ print $1, "in_sysroot", $1 }' <<<"$library_rows")
libcmocka-dev in_sysroot libcmocka-dev
END
    ;;
chart) from_conda_forge <<<"$helm_row" ;;
fuzz)
    from_debian <<END
clang program clang
libclang-rt-dev fuzzer clang
python3-yaml module yaml
END
    ;;
lint)
    from_debian <<END
clang-format program clang-format
clang-tidy program clang-tidy
shellcheck program shellcheck
npm program npm
END
    from_conda_forge <<<"ruff=0.16 program ruff"
    from_npm
    ;;
*)
    echo "usage: $0 build|run|unit|test|chart|fuzz|lint|deb|test-image|arm64" >&2
    exit 2
    ;;
esac
