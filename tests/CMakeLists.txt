# One folder of tests for each part.
add_subdirectory(support)
add_subdirectory(memory)
add_subdirectory(bus)
add_subdirectory(provider)
add_subdirectory(ort)
add_subdirectory(ros)
add_subdirectory(serve)
add_subdirectory(tensor)
