#!/bin/bash
# Usage: scripts/make-deb.sh WORK/debian/gpupack OUTPUT_DIRECTORY MAINTAINER
# Packs a tree that `make install PREFIX=/usr` filled. `make deb` runs this.
set -euo pipefail
umask 022
readonly root=$1 output=$2 maintainer=$3
readonly program=$root/usr/bin/gpupack

# dpkg-shlibdeps works only beside a debian/control, though an empty one will do.
cd "$root/../.."
touch debian/control
mkdir "$root/DEBIAN"

strip --remove-section=.comment "$program"
version=$("$program" --version)
architecture=$(dpkg --print-architecture)
libraries=$(dpkg-shlibdeps -O "$program")

cat >"$root/usr/share/doc/gpupack/copyright" <<END
Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/
Upstream-Name: gpupack

Files: *
Copyright: The gpupack project
License: Apache-2.0
 The full text is in /usr/share/common-licenses/Apache-2.0.
END

cat >"$root/DEBIAN/control" <<END
Package: gpupack
Version: ${version#gpupack }
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: ${libraries#shlibs:Depends=}
Recommends: ca-certificates
Section: admin
Priority: optional
Description: kube-scheduler extender that packs pods onto shared GPUs
 gpupack knows each GPU, MIG slice and shared replica in a Kubernetes cluster,
 and places pods so that little is stranded. Pods can ask for part of a card.
END

(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
chmod -R u=rwX,go=rX "$root"
dpkg-deb --root-owner-group --build "$root" "$output"
