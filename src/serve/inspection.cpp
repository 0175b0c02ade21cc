#include "serve/inspection.hpp"

#include <tensorbus_provider.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "serve/session.hpp"
#include "tensor/text.hpp"
#include "tensorbus/ort/providers.hpp"

namespace tensorbus::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* stats_id = "tensorbus inspect";
constexpr std::string_view action = "inspect a model";

template <class Function>
Function* function_of(const std::string& plugin, const char* name) {
  void* function = plugin_symbol(plugin, name);
  if (!function) fail<Error>(plugin_path(plugin), " is of another version: it lacks ", name);
  return reinterpret_cast<Function*>(function);
}

/// The provider without a GPU. It has the real one's name, so only one can be registered.
class Inspector {
 public:
  Inspector() {
    runtime_.check(runtime_.api.RegisterExecutionProviderLibrary(
                       runtime_.env, TENSORBUS_PROVIDER_NAME, plugin_path("inspector").c_str()),
                   action);
  }
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector() {
    runtime_.api.ReleaseStatus(
        runtime_.api.UnregisterExecutionProviderLibrary(runtime_.env, TENSORBUS_PROVIDER_NAME));
  }

 private:
  const Runtime& runtime_ = Runtime::get();
};

Owned<OrtSession> open(const fs::path& path, Device device, ort::detail::Settings settings) {
  const Runtime& runtime = Runtime::get();
  OrtSessionOptions* options = nullptr;
  runtime.check(runtime.api.CreateSessionOptions(&options), action);
  const Owned<OrtSessionOptions> owner(options, runtime.api.ReleaseSessionOptions);
  runtime.check(runtime.api.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL), action);
  runtime.check(runtime.api.SetIntraOpNumThreads(options, 1), action);
  settings[TENSORBUS_PROVIDER_STATS_ID] = stats_id;
  ort::detail::append_provider(runtime.api, runtime.env, options,
                               ort::detail::own_provider_device(runtime.api, runtime.env, device),
                               settings);
  try {
    return load_session(path, options);
  } catch (const Error& cause) {
    fail<Error>("cannot load the model ", quote(path.native()), ": ", cause.what());
  }
}

std::vector<Inspection::Unsupported> unsupported_nodes() {
  auto* describe = function_of<decltype(tensorbus_provider_node_left)>(
      "inspector", "tensorbus_provider_node_left");
  std::vector<Inspection::Unsupported> nodes;
  for (std::array<char, 4096> text{};
       describe(stats_id, nodes.size(), text.data(), text.size()) >= 0;) {
    const std::string line = text.data();  // Type 'name': reason
    const std::size_t name = line.find(" '");
    const std::size_t end = line.find("': ", name + 2);
    nodes.push_back(
        {line.substr(0, name), line.substr(name + 2, end - name - 2), line.substr(end + 3)});
  }
  return nodes;
}

void choose_shapes(Inspection& result, const Ports& inputs,
                   const std::map<std::string, Dims>& given) {
  std::map<std::string, std::int64_t> named;
  for (const auto& [name, shape] : given) {
    const auto port = std::ranges::find(inputs.all(), name, &Port::name);
    if (port == inputs.all().end())
      fail<ArgumentError>("the model has no input ", quote(name), ", only ",
                          names_of(inputs.all()));
    if (!fits(*port, shape))
      fail<ArgumentError>("the input ", quote(name), " is ", *port, ", which ", shape,
                          " does not fit");
    for (std::size_t axis = 0; axis < port->axis_names.size(); ++axis) {
      if (!port->axis_names[axis].empty()) named[port->axis_names[axis]] = shape[axis];
    }
  }
  result.shapes = given;
  for (const Port& port : inputs.all()) {
    if (port.optional || given.contains(port.name)) continue;
    Dims& shape = result.shapes[port.name] = port.shape.value_or(Dims());
    result.has_guessed_shapes |= !port.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      const auto found = named.find(port.axis_names[axis]);
      shape[axis] = found == named.end() ? 1 : found->second;
      result.has_guessed_shapes |= found == named.end();
    }
  }
}

/// Plans are made by running. Returns why that failed, or nothing.
std::string run_on_zeros(OrtSession* session, const Inspection& model) {
  const Runtime& runtime = Runtime::get();
  const OrtApi& api = runtime.api;
  const OrtMemoryInfo* host = runtime.allocator->Info(runtime.allocator);
  std::vector<std::shared_ptr<void>> memory;
  OrtIoBinding* binding = nullptr;
  runtime.check(api.CreateIoBinding(session, &binding), action);
  const Owned<OrtIoBinding> owner(binding, api.ReleaseIoBinding);
  for (const auto& [name, shape] : model.shapes) {
    const DType dtype = std::ranges::find(model.inputs, name, &Port::name)->dtype;
    double count = 1;
    for (const std::int64_t extent : shape) count *= static_cast<double>(extent);
    if (count > INT32_MAX)
      fail<ArgumentError>(quote(name), " has more than ", INT32_MAX, " elements");
    const std::size_t bytes = static_cast<std::size_t>(count) * dtype.itemsize();
    void* zeros = memory.emplace_back(std::calloc(bytes + 1, 1), std::free).get();
    if (!zeros) throw std::bad_alloc();
    OrtValue* value = nullptr;
    runtime.check(api.CreateTensorWithDataAsOrtValue(host, zeros, bytes, shape.data(), shape.size(),
                                                     *ort::to_element_type(dtype), &value),
                  action);
    const Owned<OrtValue> held(value, api.ReleaseValue);
    runtime.check(api.BindInput(binding, name.c_str(), value), action);
  }
  for (const Port& port : model.outputs)
    runtime.check(api.BindOutputToDevice(binding, port.name.c_str(), host), action);
  OrtStatus* status = api.RunWithBinding(session, nullptr, binding);
  if (!status) return {};
  const std::string message = plain_message(status);
  constexpr std::string_view ours = TENSORBUS_PROVIDER_NAME ": ";
  const std::size_t cause = message.rfind(ours);
  return cause == std::string::npos ? message : message.substr(cause + ours.size());
}

std::vector<Inspection::Plan> take_plans() {
  std::istringstream lines(
      function_of<const char*()>("inspector", "tensorbus_provider_take_plans")());
  std::vector<Inspection::Plan> plans;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) {
      plans.push_back({std::stoull(line)});
      continue;
    }
    Inspection::Step& step =
        plans.back().steps.emplace_back(Inspection::Step{line.substr(colon + 1)});
    std::istringstream numbers(line.substr(0, colon));
    for (std::size_t earlier = 0; numbers >> earlier;) step.after.push_back(earlier);
  }
  return plans;
}

Inspection plan_without_gpu(const fs::path& model, const InspectionOptions& options) {
  const Inspector inspector;
  const ort::detail::Settings settings{{TENSORBUS_PROVIDER_PRECISION, options.precision}};
  Owned<OrtSession> session = open(model, Device::cuda(0), settings);
  const Ports inputs(session.get(), Ports::Side::inputs, std::nullopt);
  const Ports outputs(session.get(), Ports::Side::outputs, std::nullopt);
  Inspection result{{inputs.all().begin(), inputs.all().end()},
                    {outputs.all().begin(), outputs.all().end()},
                    unsupported_nodes()};
  choose_shapes(result, inputs, options.shapes);
  if (!result.unsupported.empty()) {
    session.reset();
    session = open(model, Device::cuda(1), settings);  // the device that computes
  }
  result.problem = run_on_zeros(session.get(), result);
  result.plans = take_plans();
  return result;
}

void add_times(const fs::path& model, const InspectionOptions& options, Inspection& result) {
  const Owned<OrtSession> session =
      open(model, *options.profile,
           {{TENSORBUS_PROVIDER_PRECISION, options.precision}, {TENSORBUS_PROVIDER_PROFILE, "1"}});
  if (const std::string problem = run_on_zeros(session.get(), result); !problem.empty())
    fail<Error>("cannot profile the model: ", problem);
  auto* describe =
      function_of<decltype(tensorbus_provider_step)>("provider", "tensorbus_provider_step");
  std::size_t index = 0;
  for (Inspection::Plan& plan : result.plans) {
    for (Inspection::Step& step : plan.steps) {
      std::array<char, 4096> text{};
      describe(stats_id, index++, text.data(), text.size(), &step.microseconds.emplace());
      if (!std::string_view(text.data()).starts_with(step.description + ": "))
        fail<Error>("cannot profile the model: the GPU has no time for ", step.description);
      step.kernel = &text.at(step.description.size() + 2);
    }
  }
}

}  // namespace

Inspection inspect(const fs::path& model, const InspectionOptions& options) {
  if (options.profile) require_device(*options.profile);
  Inspection result = plan_without_gpu(model, options);
  if (!result.problem.empty() && (options.profile || !options.shapes.empty()))
    fail<Error>("the model does not run with those shapes: ", result.problem);
  if (options.profile) add_times(model, options, result);
  return result;
}

}  // namespace tensorbus::detail
