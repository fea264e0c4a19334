#!/usr/bin/env bash
# Fuzzes the ONNX reader and importer under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tests/fuzz/run_onnx.sh FOLDER SECONDS [libFuzzer's options]
# FOLDER gets the program, its corpus and any crash. tests/onnx/run.sh seeds FOLDER/corpus with --seeds.
set -euo pipefail
mkdir -p "$1/corpus"
folder=$(realpath "$1")
cd "$(dirname "$0")/../.."

objects=()
for source in tests/fuzz/fuzz_onnx.c src/{ir,diff,tensor,onnx,function}/*.c \
    src/base/{arena,block,error,files,intern,numbers,text}.c; do
    objects+=("$folder/${source//\//_}.o")
    ${CMAKE_C_COMPILER_LAUNCHER:-} clang -std=c11 -D_GNU_SOURCE -gline-tables-only -O1 -Isrc -Iinclude \
        -fsanitize=fuzzer-no-link,address,undefined,float-cast-overflow -fno-sanitize-recover=all \
        -c "$source" -o "${objects[-1]}"
done
clang -fsanitize=fuzzer,address,undefined "${objects[@]}" -lm -o "$folder/fuzz_onnx"
cd "$folder"
./fuzz_onnx -max_len=8192 -timeout=60 -max_total_time="$2" "${@:3}" corpus
