#!/usr/bin/env bash
# Builds a LAMMPS that loads plugins and a Python environment, in the cache, and prints where they are.
# Usage: exports=$(tests/hosts/setup.sh) && eval "$exports"
#
# It needs the packages of `tools/setup.sh hosts`, and nothing that is built from gradyn. It may be started
# early in the background: a second run waits for the first.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gradyn-hosts
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9

identity() {
    sha256sum | cut -c 1-12
}

# prepare FOLDER COMMAND...: has the command fill a folder, unless it has done so before.
prepare() {
    [[ -e $1/complete ]] && return
    echo "Preparing $1" >&2
    rm -rf "$1"
    if ! "${@:2}" "$1" >"$1.log" 2>&1; then
        tail -n 40 "$1.log" >&2
        exit 1
    fi
    touch "$1/complete"
}

make_environment() {
    python3 -m venv "$1" &&
        "$1/bin/pip" install --disable-pip-version-check --no-deps --no-compile -r "$here/requirements.txt"
}

python=$cache/python-$({ cat "$here/requirements.txt" && python3 --version; } | identity)
lammps=$cache/lammps-$({ cat "$here"/lammps_host/* && echo "${LAMMPS_ARCHIVE:-} ${LAMMPS_CXXFLAGS:-}"; } | identity)
prepare "$python" make_environment
prepare "$lammps" "$here/lammps_host/build.sh"

printf 'export GRADYN_HOSTS_PYTHON=%q\n' "$python/bin/python"
printf 'export GRADYN_PLUGIN_LAMMPS=%q\n' "$lammps/build/lmp"
printf 'export LAMMPS_SOURCE=%q\n' "$lammps/source"
