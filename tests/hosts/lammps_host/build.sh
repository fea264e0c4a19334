#!/usr/bin/env bash
# Builds a LAMMPS that loads plugins, from Debian's source package. It leaves out the styles that styles.txt
# does not name and changes no file. FOLDER then holds `build/lmp` and `source`.
# Usage: tests/hosts/lammps_host/build.sh FOLDER
#
# LAMMPS_ARCHIVE names a release's tar file to use in place of Debian's. LAMMPS_CXXFLAGS defaults to -O0.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
mkdir -p "$1"
cd "$1"

# Through a source list of its own, which leaves the system's as it is.
fetch() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    if [[ -z $mirror ]]; then
        echo "apt knows no mirror of Debian. Run apt-get update, or set LAMMPS_ARCHIVE to LAMMPS's source." >&2
        exit 1
    fi
    mkdir -p download/lists/partial
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >download/list
    # With the system's status, apt would want the source of the LAMMPS that is installed.
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/download/list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$PWD/download/lists" -o Dir::State::status=/dev/null
        -o "Dir::Cache=$PWD/download" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    (cd download && "${apt[@]}" source --download-only lammps)
}

drop_unused_styles() {
    local kept header
    kept=" $(grep -v '^#' "$here/styles.txt" | xargs) "
    for header in $(cd source/src && grep -l '^#ifdef [A-Z]*_CLASS$' -- *.h); do
        case $header in nbin_* | npair_* | nstencil_* | ntopo_*) continue ;; esac
        [[ $kept == *" ${header%.h} "* ]] || rm -f "source/src/$header" "source/src/${header%.h}.cpp"
    done
}

archive=${LAMMPS_ARCHIVE:-}
if [[ -z $archive ]]; then
    fetch
    archive=$(echo download/lammps_*.orig.tar.*)
fi
mkdir -p source
XZ_OPT=-T0 tar -xf "$archive" -C source --strip-components 1 --wildcards --no-wildcards-match-slash '*/src' '*/cmake'
drop_unused_styles

cmake -S "$here" -B build --log-level=WARNING -DLAMMPS_SOURCE="$PWD/source" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="${LAMMPS_CXXFLAGS:--O0}" \
    -DBUILD_SHARED_LIBS=on -DBUILD_MPI=on -DBUILD_OMP=off -DPKG_PLUGIN=on -DDOWNLOAD_POTENTIALS=off \
    -DWITH_JPEG=off -DWITH_PNG=off -DCMAKE_RULE_MESSAGES=off
cmake --build build -j "${JOBS:-$(nproc)}" --target lmp
rm -rf download build/lammps
