# The execution provider. Its clients need only this header, and find the library at run time.
add_library(tensorbus_provider_api INTERFACE)
target_include_directories(tensorbus_provider_api INTERFACE include)
install(FILES include/tensorbus_provider.h DESTINATION include)
