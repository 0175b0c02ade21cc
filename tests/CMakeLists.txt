# Tests are not timed, and optimising them fully would take longer than running them does.
add_compile_options($<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)

# One folder of tests for each part.
add_subdirectory(support)
add_subdirectory(memory)
add_subdirectory(bus)
add_subdirectory(provider)
add_subdirectory(ort)
add_subdirectory(ros)
add_subdirectory(serve)
add_subdirectory(tensor)
add_subdirectory(vision)
