# The execution provider. Its clients need only this header, and find the library at run time.
add_library(tensorbus_provider_api INTERFACE)
target_include_directories(tensorbus_provider_api INTERFACE include)
install(FILES include/tensorbus_provider.h DESTINATION include)

# Plain C++: ONNX graphs in, plans out.
add_library(tensorbus_planner STATIC EXCLUDE_FROM_ALL
  planner/builder.cpp
  planner/constants.cpp
  planner/dtype.cpp
  planner/expression.cpp
  planner/flow.cpp
  planner/formula.cpp
  planner/graph.cpp
  planner/host_math.cpp
  planner/host_steps.cpp
  planner/operators.cpp
  planner/operators/activation.cpp
  planner/operators/arithmetic.cpp
  planner/operators/attention.cpp
  planner/operators/convolution.cpp
  planner/operators/generator.cpp
  planner/operators/indexing.cpp
  planner/operators/matrix.cpp
  planner/operators/norm.cpp
  planner/operators/ranking.cpp
  planner/operators/recurrent.cpp
  planner/operators/reduction.cpp
  planner/operators/resize.cpp
  planner/operators/sampling.cpp
  planner/operators/shape.cpp
  planner/operators/transposed_convolution.cpp
  planner/operators/window.cpp
  planner/partition.cpp
  planner/passes/addends.cpp
  planner/passes/attention.cpp
  planner/passes/copies.cpp
  planner/passes/inlining.cpp
  planner/passes/norms.cpp
  planner/passes/operands.cpp
  planner/passes/redundancy.cpp
  planner/passes/rewriting.cpp
  planner/passes/schedule.cpp
  planner/passes/siblings.cpp
  planner/plan.cpp
  planner/planner.cpp
  planner/recipe.cpp
  planner/tensor.cpp
  planner/views.cpp)
# Planning takes milliseconds either way, but weights pass through the host's arithmetic. There
# integers wrap around as on a GPU, and loops may vectorise across conditions.
target_compile_options(tensorbus_planner PRIVATE $<$<CONFIG:Release>:-O1> -fwrapv -fno-trapping-math)
set_source_files_properties(planner/host_math.cpp planner/host_steps.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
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

add_subdirectory(kernels)
add_library(tensorbus_disk_cache STATIC EXCLUDE_FROM_ALL runtime/disk_cache.cpp)
target_link_libraries(tensorbus_disk_cache PUBLIC tensorbus_planner tensorbus_provider_api)

# The provider without a GPU, for `tensorbus inspect`.
add_library(tensorbus_inspector MODULE inspector/device.cpp)
target_link_libraries(tensorbus_inspector PRIVATE tensorbus_provider_core)
install(TARGETS tensorbus_inspector LIBRARY DESTINATION lib)

if(TENSORBUS_HAS_CUDA)
  add_subdirectory(cuda)
endif()
