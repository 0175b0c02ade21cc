tensorbus_add_benchmark(bench_handoff SOURCES host.cpp USES tensorbus)
tensorbus_add_benchmark(bench_handoff_scaling SOURCES scaling.cpp USES tensorbus)

if(TENSORBUS_HAS_CUDA)
  tensorbus_add_benchmark(bench_handoff_gpu SOURCES gpu.cu USES tensorbus CUDA::cudart_static)
endif()

# A peer, and so optional: Debian's libiceoryx-posh-dev.
find_path(ICEORYX_INCLUDE iceoryx_posh/runtime/posh_runtime.hpp
  PATH_SUFFIXES iceoryx/v2.0.3 iceoryx/v2.0.5 iceoryx/v2.0.6)
if(ICEORYX_INCLUDE)
  tensorbus_add_benchmark(bench_handoff_iceoryx
    SOURCES iceoryx.cpp USES iceoryx_posh iceoryx_hoofs iceoryx_platform Threads::Threads)
  target_include_directories(bench_handoff_iceoryx SYSTEM PRIVATE ${ICEORYX_INCLUDE})
endif()
