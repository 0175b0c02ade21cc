# Installs the headers, and what `find_package(tensorbus)` reads.

include(CMakePackageConfigHelpers)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/tensorbusConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/tensorbusConfig.cmake
  ${PROJECT_BINARY_DIR}/tensorbusConfigVersion.cmake DESTINATION lib/cmake/tensorbus)
