# These run twice: on the simulated GPU, and on a real one.
add_library(copy_tests OBJECT EXCLUDE_FROM_ALL copy_test.cpp)
target_link_libraries(copy_tests PUBLIC test_support)

tensorbus_add_test(tensor_test SOURCES dlpack_test.cpp view_test.cpp USES copy_tests kernels_simulated)

if(TENSORBUS_HAS_CUDA)
  tensorbus_add_test(tensor_gpu_test SOURCES kernel_test.cu USES copy_tests kernels_cuda LABEL gpu)
endif()
