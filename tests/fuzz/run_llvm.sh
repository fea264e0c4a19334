#!/usr/bin/env bash
# Fuzzes the reader of LLVM's text, and the flows behind it, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tests/fuzz/run_llvm.sh FOLDER SECONDS [libFuzzer's options]
# FOLDER gets the program, its corpus and any crash. Put some modules into FOLDER/corpus first: with GRADYN_DUMP
# set, a kernel that goes through clang leaves one as slice.ll. Build the library before, for its embedded texts.
set -euo pipefail
mkdir -p "$1/corpus"
folder=$(realpath "$1")
cd "$(dirname "$0")/../.."

source tests/fuzz/library.sh
export unchecked=pointer-overflow # The end of an empty list is NULL + 0.
export CPATH=build/generated
fuzz "$folder" "$2" tests/fuzz/fuzz_llvm.c build/generated/embedded.c src/runtime/cpu/cc_find.c \
    src/compiler/{front/llvm/*,flow/*,emit/flow*}.c -- -max_len=60000 "${@:3}"
