if(TARGET onnxruntime_wheel)
  tensorbus_add_test(serve_test SOURCES serve_test.cpp
    USES tensorbus_serve tensorbus_vision kernels_simulated test_models onnxruntime_wheel)
endif()
