tensorbus_add_test(vision_test SOURCES host_test.cpp USES tensorbus_vision tensorbus_internals)

# These run twice: on the simulated GPU, and on a real one.
add_library(vision_stream_tests OBJECT EXCLUDE_FROM_ALL streams_test.cpp)
target_link_libraries(vision_stream_tests PUBLIC test_support)
tensorbus_add_test(vision_streams_test USES vision_stream_tests tensorbus_vision kernels_simulated)
if(TENSORBUS_HAS_CUDA)
  tensorbus_add_test(vision_gpu_test
    USES vision_stream_tests tensorbus_vision kernels_cuda LABEL gpu)
endif()
