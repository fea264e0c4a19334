#!/usr/bin/env bash
# Builds gradyn, then checks and times it on this machine's GPUs. It installs nothing and needs no network.
#
#   bench/gpu.sh [--python PYTHON] [--gradyn PROGRAM] [the options of bench/gpu.py]
#
# PYTHON needs NumPy (default: python3). With --gradyn nothing is built. --help lists the other options.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

python=python3
build=yes
options=()
while (($#)); do
    case $1 in
    --python) python=${2:?--python needs a program} && shift ;;
    --python=*) python=${1#*=} ;;
    --gradyn | --gradyn=* | -h | --help) build= && options+=("$1") ;;
    *) options+=("$1") ;;
    esac
    shift
done

if ! "$python" -c 'import numpy' 2>/dev/null; then
    echo "$python cannot import NumPy; name a Python that can with --python" >&2
    exit 2
fi
if [[ $build ]]; then
    cmake -S "$root" -B "$root/build" --log-level=WARNING >&2
    cmake --build "$root/build" -j "$(nproc)" --target gradyn_command >&2
fi

# Containers often hold NVIDIA's OpenCL library without the vendor file by which the loader finds it.
if [[ ! ${OCL_ICD_VENDORS:-} ]] && command -v nvidia-smi >/dev/null && ! grep -qsr nvidia /etc/OpenCL/vendors; then
    OCL_ICD_VENDORS=$(mktemp -d)/
    export OCL_ICD_VENDORS
    trap 'rm -rf "$OCL_ICD_VENDORS"' EXIT
    echo libnvidia-opencl.so.1 >"${OCL_ICD_VENDORS}nvidia.icd"
fi

"$python" -B "$root/bench/gpu.py" "${options[@]}"
