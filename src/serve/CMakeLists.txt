tensorbus_require(onnxruntime)
tensorbus_add_part(serve
  SOURCES
    binding.cpp fixed_buffers.cpp foreign_memory.cpp model.cpp output_shapes.cpp ports.cpp
    provider.cpp runner.cpp runtime.cpp session.cpp
    inspection.cpp
    decoded_outputs.cpp decoder.cpp engine.cpp feeder.cpp filled.cpp image_input.cpp
    joined_graphs.cpp matcher.cpp outlets.cpp server.cpp setting_values.cpp settings.cpp
    stage_clock.cpp stamps.cpp state.cpp wiring.cpp
  USES tensorbus_bus tensorbus_vision tensorbus_provider_api deps::onnxruntime ${CMAKE_DL_LIBS})
