# The encodings use only the library's public interface, and are no part of it. Whoever links them
# links `tensorbus` too, or `tensorbus_internals`.
add_library(tensorbus_ros STATIC EXCLUDE_FROM_ALL
  cdr_reader.cpp cdr_writer.cpp decode.cpp detections.cpp encode.cpp image.cpp point_cloud.cpp
  tensors.cpp types.cpp)
target_include_directories(tensorbus_ros
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
# The library does all the copying.
target_compile_options(tensorbus_ros PRIVATE $<$<CONFIG:Release>:-O1>)

tensorbus_require(lz4)
tensorbus_require(zlib)
tensorbus_require(zstd)
add_library(tensorbus_recording STATIC EXCLUDE_FROM_ALL
  mcap/compression.cpp mcap/file.cpp mcap/format.cpp mcap/reader.cpp mcap/records.cpp
  mcap/survey.cpp mcap/writer.cpp recording.cpp)
target_compile_options(tensorbus_recording PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(tensorbus_recording
  PUBLIC tensorbus_ros PRIVATE deps::lz4 deps::zlib deps::zstd)

add_subdirectory(bridge)
