# These run twice: on the simulated GPU, and on a real one.
add_library(bus_stream_tests OBJECT EXCLUDE_FROM_ALL streams_test.cpp)
target_link_libraries(bus_stream_tests PUBLIC test_support)

tensorbus_add_test(bus_test
  SOURCES
    crash_test.cpp delivery_test.cpp gpu_faults_test.cpp limits_test.cpp surroundings_test.cpp
    waiting_test.cpp
  USES bus_stream_tests kernels_simulated)

if(TENSORBUS_HAS_CUDA)
  tensorbus_add_test(bus_gpu_test USES bus_stream_tests kernels_cuda LABEL gpu)
endif()
