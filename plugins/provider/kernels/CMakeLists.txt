# Plain C++: steps in, CUDA source out. The templates in device/ go into the library as text.
file(GLOB device_headers CONFIGURE_DEPENDS device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_headers})
set(entries "")
foreach(path IN LISTS device_headers)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
configure_file(device_headers.cpp.in device_headers.cpp @ONLY)

add_library(tensorbus_kernels STATIC EXCLUDE_FROM_ALL
  ${CMAKE_CURRENT_BINARY_DIR}/device_headers.cpp
  attention.cpp
  indexing.cpp
  kernel.cpp
  pointwise.cpp
  product.cpp
  products.cpp
  rows.cpp
  tiles.cpp
  tiling.cpp
  writer.cpp)
# It only joins strings.
target_compile_options(tensorbus_kernels PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(tensorbus_kernels PUBLIC tensorbus_planner)
