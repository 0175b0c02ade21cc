# The runtime is linked statically, so the plugin needs nothing but the driver.
add_library(tensorbus_cuda MODULE
  blocks.cpp driver.cpp graph.cpp plugin.cpp strided_copy.cu vision.cu)
target_include_directories(tensorbus_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tensorbus_cuda PRIVATE CUDA::cuda_driver CUDA::cudart_static)
set_target_properties(tensorbus_cuda PROPERTIES
  SKIP_BUILD_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)
tensorbus_export_entry_point(tensorbus_cuda)
install(TARGETS tensorbus_cuda LIBRARY DESTINATION lib)
