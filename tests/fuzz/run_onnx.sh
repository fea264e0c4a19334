#!/usr/bin/env bash
# Fuzzes the ONNX reader and importer under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tests/fuzz/run_onnx.sh FOLDER SECONDS [libFuzzer's options]
# FOLDER gets the program, its corpus and any crash. Fill FOLDER/corpus first, with
# `tests/onnx/run.sh BUILD --seeds FOLDER/corpus` and some small potentials.
set -euo pipefail
mkdir -p "$1/corpus"
folder=$(realpath "$1")
cd "$(dirname "$0")/../.."

sanitizers=address,undefined,float-cast-overflow
compile() {
    ${CMAKE_C_COMPILER_LAUNCHER:-} clang -std=c11 -D_GNU_SOURCE -gline-tables-only -O1 -Isrc -Iinclude \
        "-fsanitize=fuzzer-no-link,$sanitizers" -fno-sanitize-recover=all -c "$1" -o "$folder/${1//\//_}.o"
}
export -f compile
export folder sanitizers
rm -f "$folder"/*.o
printf '%s\n' tests/fuzz/fuzz_onnx.c src/{ir,diff,tensor,onnx,function}/*.c \
    src/base/{arena,block,error,files,intern,numbers,text}.c |
    xargs -P "${JOBS:-$(nproc)}" -I SOURCE bash -c 'compile SOURCE'
clang "-fsanitize=fuzzer,$sanitizers" "$folder"/*.o -lm -o "$folder/fuzz_onnx"
cd "$folder"
./fuzz_onnx -max_len=8192 -timeout=60 -max_total_time="$2" "${@:3}" corpus
