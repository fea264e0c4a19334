#!/bin/sh
# Installs the system packages that a job needs and this machine lacks, naming them first.
# Usage: tools/setup.sh JOB..., each of build, test, python, hosts, lint, gpu and optional.
# All but `build` include `test`. `optional` is what some tests need, and are skipped without.
set -eu

jobs=" $* "
for job in ${*:-none}; do
    case $job in
    build | test | python | hosts | lint | gpu | optional) ;;
    *)
        echo "usage: $0 build|test|python|hosts|lint|gpu|optional..." >&2
        exit 2
        ;;
    esac
done

wants() {
    case $jobs in *" $1 "*) ;; *) return 1 ;; esac
}

missing=

# need PACKAGES COMMAND...: the Debian packages are missing if the command fails.
need() {
    packages=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $packages"
}

has_header() {
    echo "#include <$1>" | "${CC:-cc}" -E -x c -
}

has_library() {
    PATH=$PATH:/sbin ldconfig -p | grep -F "$1"
}

need "gcc libc6-dev" has_header stdio.h
need make command -v make
need cmake command -v cmake
need zlib1g-dev has_header zlib.h
need liblapack3 has_library liblapack.so.3
need libsymspg-dev has_library libsymspg.so
if [ "$jobs" != " build " ]; then
    need pkg-config command -v pkg-config
    need libcmocka-dev pkg-config --exists cmocka
    need python3 python3 -c "import unittest"
    need g++ command -v g++
    need clang command -v clang
    need ocl-icd-libopencl1 has_library libOpenCL.so.1
    need pocl-opencl-icd grep -rqi pocl /etc/OpenCL/vendors
fi
if wants optional; then
    need locales-all sh -c 'locale -a | grep -i "^de_DE.utf"' # A locale with a decimal comma.
fi
if wants gpu; then
    need oclgrind command -v oclgrind
    need opencl-c-headers has_header CL/cl.h
fi
if wants lint; then
    need clang-format command -v clang-format
    need clang-tidy command -v clang-tidy
fi
if wants lint || wants python || wants gpu; then
    need python3-pip python3 -m pip --version
fi
if wants python || wants hosts; then
    need python3-venv python3 -c "import ensurepip, venv"
fi
if wants python; then
    need git command -v git
fi
if wants hosts; then
    need "libopenmpi-dev openmpi-bin" command -v mpicxx
    need libkim-api-dev pkg-config --exists libkim-api
    need lammps command -v lmp
    need xz-utils command -v xz
    need xxd command -v xxd
fi
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalents of these Debian packages, then try again:$missing" >&2
    exit 1
fi

as_root=
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "Run this as root, then try again: apt-get install$missing" >&2
        exit 1
    fi
    as_root=sudo
fi

echo "Installing with ${as_root:+sudo }apt-get:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086 # One word for each package.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
