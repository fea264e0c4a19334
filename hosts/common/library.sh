# shellcheck shell=bash
# Sourced by the hosts' build scripts. Sets `root`, `build` and `library`, and builds gradyn if need be.
#
# The library is linked in statically, so a plugin or a driver can be moved and outlives the checkout.
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build=$(realpath -m "${GRADYN_BUILD:-$root/build}")
library=$build/libgradyn_internal.a
[[ -e $library && -e $build/gradyn ]] || make -C "$root" BUILD="$build" >&2
