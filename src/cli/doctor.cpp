#include "cli/bridge_module.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"
#include "tensorbus/model.hpp"
#include "tensorbus/topics.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;

class Findings {
 public:
  void found(const std::string& what, const std::string& text) { add("ok", what, text); }
  void missing(const std::string& what, const std::string& why) { add("missing", what, why); }
  void detail(const std::string& text) {
    if (!text.empty()) add("", "", text);
  }
  void print() const { print_table(rows_); }

 private:
  void add(const char* verdict, const std::string& what, const std::string& text) {
    rows_.push_back({what, verdict, printable(text)});
  }

  std::vector<std::vector<std::string>> rows_;
};

bool check_bus(Findings& findings) {
  try {
    findings.found("runtime folder", runtime_folder());
    return true;
  } catch (const Error& error) {
    findings.missing("runtime folder", error.what());
    return false;
  }
}

void check_memory(Findings& findings) {
  for (const BackendInfo& backend : backends()) {
    const std::string what = backend.name + " memory";
    if (backend.problem.empty()) {
      findings.found(what, backend.version.empty() ? "" : "driver " + backend.version);
    } else {
      findings.missing(what, backend.problem);
    }
    for (const DeviceInfo& device : backend.devices) {
      findings.detail(concat(device.device, ": ", device.description, ", ",
                             detail::format_bytes(device.memory_bytes)));
    }
    if (!backend.library.empty()) findings.detail("plugin: " + backend.library);
  }
}

void check_models(Findings& findings) {
  const RuntimeInfo runtime = onnxruntime_info();
  if (runtime.problem.empty()) {
    findings.found("ONNX Runtime", concat(runtime.version, ", ", runtime.library));
    for (const std::string& provider : runtime.providers) findings.detail("built in: " + provider);
  } else {
    findings.missing("ONNX Runtime", runtime.problem);
  }
  if (runtime.provider_problem.empty()) {
    findings.found("tensorbus provider", runtime.provider_library);
  } else {
    findings.missing("tensorbus provider", runtime.provider_problem);
  }
}

void check_bridge(Findings& findings) {
  try {
    findings.found("ROS 2 bridge", concat("Cyclone DDS ", load_bridge().cyclone_version));
  } catch (const Error& error) {
    findings.missing("ROS 2 bridge", error.what());
  }
}

void doctor() {
  Findings findings;
  findings.found("tensorbus", version());
  const bool bus_works = check_bus(findings);
  check_memory(findings);
  check_models(findings);
  check_bridge(findings);
  findings.print();
  // A GPU and ONNX Runtime are optional; a place to meet is not.
  if (!bus_works) throw Error("the bus cannot work without its runtime folder");
}

}  // namespace

void add_doctor(CLI::App& app) {
  app.add_subcommand("doctor", "Show what was found on this machine, and what is missing")
      ->callback(doctor);
}

}  // namespace tensorbus::cli
