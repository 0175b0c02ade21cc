#!/usr/bin/env bash
# Runs the C++ tests of the core under ASan with UBSan, and TSan, and fuzzes what is read from peers,
# from ROS 2 and from recordings. FUZZ_SECONDS lengthens the fuzzing; its corpus stays in
# build/fuzz/corpus.
set -euo pipefail

# The tests fork, and start threads in the child. TSan needs its address ranges free.
export TSAN_OPTIONS="die_after_fork=0 halt_on_error=1 atexit_sleep_ms=0"
without_aslr=(setarch "$(uname -m)" --addr-no-randomize)

# fuzz NAME BYTES SECONDS
fuzz() {
  "build/fuzz/bin/$1_fuzzer" -seed=1 -max_len="$2" -max_total_time="${FUZZ_SECONDS:-$3}" -timeout=60 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=build/fuzz/ "build/fuzz/corpus/$1" \
    2>&1 | grep -av '# Uses: \|recommended dictionary'
}

(($#)) || set -- asan tsan fuzz
for preset in "$@"; do
  cmake --preset "$preset" --log-level WARNING
  if [[ $preset == fuzz ]]; then
    cmake --build build/fuzz --target peer_fuzzer decode_fuzzer mcap_fuzzer fuzz_seeds
    mkdir -p build/fuzz/corpus/{peer,decode,mcap}
    build/fuzz/bin/fuzz_seeds build/fuzz/corpus/{decode,mcap}
    fuzz peer 1024 20
    fuzz decode 1024 8
    fuzz mcap 4096 8
  else
    programs=(bus_test memory_test tensor_test)
    # It counts allocations with its own operator new, which TSan does not allow.
    [[ $preset == tsan ]] || programs+=(vision_test)
    cmake --build "build/$preset" --target "${programs[@]}"
    "${without_aslr[@]}" ctest --test-dir "build/$preset" \
      --tests-regex "^($(IFS='|' && echo "${programs[*]}"))\." \
      --parallel "$(nproc)" --output-on-failure --progress --no-tests=error
  fi
done
