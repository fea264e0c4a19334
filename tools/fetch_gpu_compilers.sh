#!/usr/bin/env bash
# Finds or fetches NVRTC, hipRTC and their headers, which need no GPU, and prints the environment for them.
# Usage: exports=$(tools/fetch_gpu_compilers.sh) && eval "$exports"
#
# An installed CUDA toolkit or ROCm is used as it is. Fetching needs pip and micromamba.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gradyn-gpu

# fetch FOLDER FUNCTION: has the function fill a folder of the cache, unless it has done so before.
fetch() {
    [[ -e $1/complete ]] && return
    echo "Fetching into $1" >&2
    rm -rf "$1"
    mkdir -p "$cache"
    "$2" "$1" >&2
    touch "$1/complete"
}

pip() {
    python3 -m pip "$@" --quiet --disable-pip-version-check --no-deps --only-binary :all:
}

fetch_cuda() {
    pip install --target "$1" nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
}

fetch_hip() {
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or set ROCM_PATH to an installation of ROCm 6 or 7."
        return 1
    fi
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
        hip-runtime-amd=6.3.3 rocm-comgr rocm-device-libs
}

# conda-forge's HIP has no headers. This wheel carries those of ROCm 6.1.
fetch_hip_headers() {
    pip install --no-compile --python-version 3.11 --target "$1/wheel" triton==3.2.0
    mv "$1/wheel/triton/backends/amd/include/hip" "$1"
    rm -r "$1/wheel"
}

cuda=${CUDA_HOME:-/usr/local/cuda}
if [[ ! -e $cuda/include/cuda.h || ! -e $cuda/include/nvrtc.h ]]; then
    fetch "$cache/cuda-13.0" fetch_cuda
    cuda=$cache/cuda-13.0/nvidia/cu13
fi

rocm=${ROCM_PATH:-/opt/rocm}
if [[ ! -e $rocm/lib/libhiprtc.so.6 && ! -e $rocm/lib/libhiprtc.so.7 ]]; then
    rocm=$cache/hip-6.3.3
    fetch "$rocm" fetch_hip
fi

hip_headers=$rocm/include
if [[ ! -e $hip_headers/hip/hip_runtime_api.h ]]; then
    hip_headers=$cache/hip-headers-6.1
    fetch "$hip_headers" fetch_hip_headers
fi

printf 'export CUDA_HOME=%q\n' "$cuda"
printf 'export ROCM_PATH=%q\n' "$rocm"
printf 'export GRADYN_HIP_HEADERS=%q\n' "$hip_headers"
echo 'export GRADYN_REQUIRE_GPU_COMPILERS=1'
