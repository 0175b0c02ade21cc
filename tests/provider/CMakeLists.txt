# The provider with a host interpreter for a device, which the Python tests load where there is no GPU.
add_library(reference_provider MODULE EXCLUDE_FROM_ALL interpreter.cpp operator_table.cpp
  reference_device.cpp)
target_link_libraries(reference_provider PRIVATE tensorbus_provider_core)
add_dependencies(tests reference_provider)

add_subdirectory(kernels)
