# The programs that `./dev bench` runs.

if(TARGET tensorbus_provider)
  tensorbus_add_benchmark(overhead_gpu SOURCES overhead_gpu.cpp
    USES tensorbus_provider_api deps::onnxruntime CUDA::cudart_static)
endif()
add_subdirectory(handoff)
if(TARGET onnxruntime_wheel)
  tensorbus_add_benchmark(overhead_cpu SOURCES overhead_cpu.cpp USES tensorbus onnxruntime_wheel)
endif()
if(TARGET tensorbus_dds)
  tensorbus_add_benchmark(bench_bridge SOURCES bridge.cpp USES tensorbus_dds)
endif()
