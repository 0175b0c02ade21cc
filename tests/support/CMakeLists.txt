add_library(simulated_gpu MODULE EXCLUDE_FROM_ALL simulated_gpu.cpp)
target_include_directories(simulated_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(simulated_gpu PRIVATE Threads::Threads)
set_target_properties(simulated_gpu PROPERTIES
  OUTPUT_NAME tensorbus_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated)
add_dependencies(tests simulated_gpu)
