# The execution provider. Its clients need only this header, and find the library at run time.
add_library(tensorbus_provider_api INTERFACE)
target_include_directories(tensorbus_provider_api INTERFACE include)
install(FILES include/tensorbus_provider.h DESTINATION include)

# Plain C++: ONNX graphs in, plans out.
add_library(tensorbus_planner STATIC EXCLUDE_FROM_ALL
  planner/arena.cpp
  planner/builder.cpp
  planner/fusion.cpp
  planner/graph.cpp
  planner/host_math.cpp
  planner/operators.cpp
  planner/operators/elementwise.cpp
  planner/operators/matrix.cpp
  planner/operators/reduction.cpp
  planner/operators/shape.cpp
  planner/operators/window.cpp
  planner/partition.cpp
  planner/plan.cpp
  planner/planner.cpp
  planner/tensor.cpp)
# Of src/, only the header-only helpers for messages are used.
target_include_directories(tensorbus_planner PUBLIC . ${PROJECT_SOURCE_DIR}/src)

# All of a provider but its device, which is whatever defines find_devices().
tensorbus_require(onnxruntime)
add_library(tensorbus_provider_core OBJECT EXCLUDE_FROM_ALL
  ort/copy_kernels.cpp
  ort/factory.cpp
  ort/fused_node.cpp
  ort/graph_import.cpp
  ort/memory.cpp
  ort/provider.cpp
  ort/sync_stream.cpp
  runtime/executable.cpp
  runtime/options.cpp
  runtime/plan_cache.cpp
  runtime/stats.cpp)
target_compile_definitions(tensorbus_provider_core PRIVATE TENSORBUS_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensorbus_provider_core
  PUBLIC tensorbus_planner tensorbus_provider_api PRIVATE deps::onnxruntime)
# It stays loaded, since CUDA may call back into it, and threads hold its thread-local storage.
target_link_options(tensorbus_provider_core INTERFACE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)

if(TENSORBUS_HAS_CUDA)
  add_subdirectory(cuda)
endif()
