#!/usr/bin/env bash
# Builds gradynplugin.so, in gradyn's build folder, for the LAMMPS that was built from LAMMPS_SOURCE.
set -euo pipefail

usage() {
    cat >&2 <<END
Usage: $0 [--no-mpi] LAMMPS_SOURCE [COMPILER_FLAG...]
Give the flags that set LAMMPS's integer sizes, such as -DLAMMPS_BIGBIG, if it was built with any.
MPICXX names the compiler wrapper of LAMMPS's MPI (mpicxx), or CXX the compiler for --no-mpi (c++).
GRADYN_BUILD names gradyn's build folder.
END
    exit 2
}

mpi=yes
if [[ ${1:-} == --no-mpi ]]; then
    mpi=
    shift
fi
[[ $# -ge 1 && $1 != -* ]] || usage

headers=$1
[[ -e $headers/lammpsplugin.h ]] || headers=$1/src
if [[ ! -e $headers/lammpsplugin.h ]]; then
    echo "$1 is not the source of a LAMMPS that loads plugins: it has no src/lammpsplugin.h." >&2
    exit 1
fi
shift

if [[ $mpi ]]; then
    compiler=("${MPICXX:-mpicxx}" -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX)
else
    compiler=("${CXX:-c++}" -isystem "$headers/STUBS")
fi
if ! command -v "${compiler[0]}" >/dev/null; then
    echo "There is no ${compiler[0]}." >&2
    usage
fi

# shellcheck source=hosts/common/library.sh
source "$(dirname "$0")/../common/library.sh"

# LAMMPS's own symbols stay undefined until it loads the plugin. A running job keeps the file that it has.
partial=$(mktemp "$build/gradynplugin.XXXXXX")
trap 'rm -f "$partial"' EXIT
"${compiler[@]}" -std=c++17 -O3 -Wall -Wextra -fPIC -shared "$@" \
    -isystem "$headers" -I "$root/include" -I "$root/hosts/common" "$root"/hosts/lammps/*.cpp \
    "$library" -Wl,--exclude-libs,ALL -pthread -lm -ldl -o "$partial"
chmod =rwx "$partial"
mv "$partial" "$build/gradynplugin.so"
echo "Built $build/gradynplugin.so"
