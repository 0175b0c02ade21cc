# These run twice: on the simulated GPU, and on a real one.
add_library(bus_stream_tests OBJECT EXCLUDE_FROM_ALL chaos.cpp chaos_workers.cpp streams_test.cpp)
target_link_libraries(bus_stream_tests PUBLIC test_support)
tensorbus_precompile(bus_stream_tests <gtest/gtest.h>)

tensorbus_add_test(bus_test
  SOURCES
    bad_peer_test.cpp crash_test.cpp delivery_test.cpp gpu_faults_test.cpp limits_test.cpp surroundings_test.cpp
    waiting_test.cpp
  USES bus_stream_tests kernels_simulated)

if(TENSORBUS_HAS_CUDA)
  # That test measures the memory of the whole GPU.
  tensorbus_add_test(bus_gpu_test USES bus_stream_tests kernels_cuda LABEL gpu ALONE Streams.Chaos)
endif()

# Declared in every build, so that it is linted; it is built only with libFuzzer.
add_library(peer_fuzz_target OBJECT EXCLUDE_FROM_ALL peer_fuzzer.cpp)
target_link_libraries(peer_fuzz_target PUBLIC tensorbus_internals)
if(TENSORBUS_SANITIZE MATCHES "fuzzer")
  add_executable(peer_fuzzer EXCLUDE_FROM_ALL)
  target_link_libraries(peer_fuzzer PRIVATE peer_fuzz_target)
  target_link_options(peer_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
