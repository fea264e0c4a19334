#!/usr/bin/env bash
# Installs a model file as a KIM portable model, and gradyn's KIM model driver with it.
set -euo pipefail

usage() {
    cat >&2 <<END
$1
Usage: $0 MODEL NAME [OPTION...]
NAME, which hosts know the model by, has letters, digits and underscores. A model of that name is replaced.
  --collection user|environment|system   where to install (user)
  --device cpu|cuda|hip|opencl[:N]       (cpu)
  --precision float32|float64            (float32)
  --threads N                            for each rank (1)
  --exact                                use no spline tables
It uses the KIM API under KIM_API_CMAKE_PREFIX_DIR, or else the one that CMake finds.
GRADYN_BUILD names gradyn's build folder.
END
    exit 2
}

collection=user device=cpu precision=float32 threads=1 exact=no
operands=()
while (($#)); do
    case $1 in
    --collection | --device | --precision | --threads)
        (($# >= 2)) || usage "$1 needs a value."
        declare "${1#--}=$2"
        shift
        ;;
    --exact) exact=yes ;;
    -h | --help) usage "Wraps a model for KIM." ;;
    -*) usage "There is no option $1." ;;
    *) operands+=("$1") ;;
    esac
    shift
done
((${#operands[@]} == 2)) || usage "Give a model and a name."
model=${operands[0]} name=${operands[1]}
[[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ && $name != gradyn_driver ]] || usage "'$name' cannot name a KIM model."
[[ $collection =~ ^(user|environment|system)$ ]] || usage "There is no collection '$collection'."
[[ $device =~ ^(cpu|cuda|hip|opencl)(:[0-9]{1,4})?$ ]] || usage "There is no device '$device'."
[[ $precision =~ ^float(32|64)$ ]] || usage "There is no precision '$precision'."
[[ $threads =~ ^[1-9][0-9]{0,3}$ ]] || usage "'$threads' is not a number of threads."

# shellcheck source=hosts/common/library.sh
source "$(dirname "$0")/../common/library.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
cp "$root/hosts/kim/model/CMakeLists.txt" "$work/source"
cp -- "$model" "$work/source/model"
cat >"$work/source/settings" <<END
gradyn-kim 1
bytes $(wc -c <"$work/source/model")
device $device
precision $precision
threads $threads
exact $exact
END

# KIM's tools leave a log in the current folder, and CMake has much to say that matters only after a failure.
quietly() {
    (cd "$work" && "$@") >"$work/log" 2>&1 && return
    cat "$work/log" >&2
    exit 1
}

# conda-forge's KIM API takes its compilers from these, and has none without them.
export CC=${CC:-cc} CXX=${CXX:-c++}

# build_item SOURCE FOLDER CMAKE_FLAG
build_item() {
    quietly cmake -S "$1" -B "$2" -DKIM_API_INSTALL_COLLECTION="${collection^^}" "$3"
    quietly cmake --build "$2" -j 2
}

build_item "$root/hosts/kim/driver" driver "-DGRADYN_LIBRARY=$library"
"$work/driver/check" "$work/source/settings" "$model"
build_item source model "-DMODEL_NAME=$name"
for item in driver model; do
    quietly cmake --install $item
    echo "Installed $(<"$work/$item/install_manifest.txt")"
done
