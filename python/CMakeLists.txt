find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The warnings of this project are for its own code, not for nanobind's.
get_directory_property(project_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")

set(sources
  convert.cpp dtype.cpp errors.cpp export_array.cpp export_dlpack.cpp gil.cpp import.cpp
  import_dlpack.cpp import_interface.cpp import_libraries.cpp import_torch.cpp keeper.cpp
  memory.cpp message.cpp module.cpp publisher.cpp stream.cpp subscriber.cpp tensor_methods.cpp
  tensor_object.cpp tensor_values.cpp topics.cpp view.cpp vision.cpp)
list(APPEND sources model.cpp model_conversions.cpp server.cpp)
list(TRANSFORM sources PREPEND bindings/)

nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_core PRIVATE ${project_options} $<$<CONFIG:Release>:-O2> -fno-plt)
target_link_libraries(_core PRIVATE tensorbus deps::onnxruntime)
set_target_properties(_core PROPERTIES
  INSTALL_RPATH "$ORIGIN/lib" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
tensorbus_export_entry_point(_core)
install(TARGETS _core LIBRARY DESTINATION .)
