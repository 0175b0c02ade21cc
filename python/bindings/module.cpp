#include "module.hpp"

#include "keeper.hpp"
#include "tensorbus/memory.hpp"

NB_MODULE(_core, module) {
  using namespace tensorbus::python;
  // Objects that a daemon thread or another library holds at exit are no fault of the user's.
  nanobind::set_leak_warnings(false);
  watch_interpreter();
  module.doc() = "The compiled part of tensorbus. Use it through the package.";
  module.attr("__version__") = tensorbus::version();
  bind_errors(module);
  bind_stream(module);
  bind_tensor(module);
  bind_view(module);
  bind_memory(module);
  bind_topics(module);
  bind_message(module);
  bind_publisher(module);
  bind_subscriber(module);
  bind_vision(module);
  bind_model(module);
  bind_server(module);
  bind_conversions(module);
}
