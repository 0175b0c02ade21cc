add_library(simulated_gpu MODULE EXCLUDE_FROM_ALL simulated_gpu.cpp simulated_vision.cpp)
target_compile_options(simulated_gpu PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)
target_include_directories(simulated_gpu PRIVATE
  ${PROJECT_SOURCE_DIR}/plugins ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(simulated_gpu PRIVATE Threads::Threads)
set_target_properties(simulated_gpu PROPERTIES
  OUTPUT_NAME tensorbus_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated)
add_dependencies(tests simulated_gpu)

add_library(test_support STATIC EXCLUDE_FROM_ALL bus_fixture.cpp child.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC tensorbus_internals GTest::gtest)

add_library(kernels_simulated STATIC EXCLUDE_FROM_ALL kernels_simulated.cpp)
target_compile_definitions(kernels_simulated
  PRIVATE SIMULATED_GPU_DIR="$<TARGET_FILE_DIR:simulated_gpu>")
target_link_libraries(kernels_simulated PUBLIC test_support)
add_dependencies(kernels_simulated simulated_gpu)

if(TENSORBUS_HAS_CUDA)
  add_library(kernels_cuda STATIC EXCLUDE_FROM_ALL kernels_cuda.cu)
  target_compile_options(kernels_cuda PRIVATE --expt-relaxed-constexpr)
  target_link_libraries(kernels_cuda PUBLIC test_support CUDA::cudart_static)
  add_dependencies(kernels_cuda tensorbus_cuda)
endif()

add_library(cuda_on_host INTERFACE)
target_include_directories(cuda_on_host INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(cuda_on_host INTERFACE -Wno-unknown-pragmas -fno-strict-aliasing)
tensorbus_add_test(cuda_on_host_test SOURCES cuda_on_host_test.cpp USES cuda_on_host)
