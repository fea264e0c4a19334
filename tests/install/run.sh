#!/usr/bin/env bash
# Installs a finished build, moves it, and runs examples/evaluate.c against it by pkg-config and by CMake.
# Usage: tests/install/run.sh BUILD_FOLDER
set -euo pipefail
build=$(realpath "$1")
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GRADYN_CACHE=$work/cache

cmake --install "$build" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
library=$(find "$work/prefix" -name libgradyn.so)
library_folder=$(dirname "$library")

if nm --dynamic --defined-only "$library" | grep -v ' gradyn_'; then
    echo "The library exports the symbols above, which are not in gradyn.h." >&2
    exit 1
fi
if readelf --dynamic "$library" | grep NEEDED | grep -Ev '\[(lib(c|m|dl|pthread)\.so|ld-linux)'; then
    echo "The library needs more than the C library." >&2
    exit 1
fi

read -ra flags < <(PKG_CONFIG_PATH=$library_folder/pkgconfig pkg-config --cflags --libs gradyn)
"${CC:-cc}" -std=c11 -Wall -Wextra -Wpedantic -Werror examples/evaluate.c "${flags[@]}" -o "$work/evaluate"
LD_LIBRARY_PATH=$library_folder "$work/evaluate" examples/silicon.onnx | tee "$work/by-pkg-config"

cmake -S tests/install -B "$work/user" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/user" >/dev/null
"$work/user/evaluate" examples/silicon.onnx | diff "$work/by-pkg-config" -

"$work/prefix/bin/gradyn" info examples/silicon.onnx >/dev/null
echo "The installed command and library work."
