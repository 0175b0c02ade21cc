tensorbus_require(onnxruntime)
tensorbus_add_part(serve
  SOURCES
    binding.cpp fixed_buffers.cpp foreign_memory.cpp matcher.cpp model.cpp output_shapes.cpp
    ports.cpp provider.cpp runner.cpp runtime.cpp server.cpp session.cpp
  USES tensorbus_bus tensorbus_provider_api deps::onnxruntime ${CMAKE_DL_LIBS})
