#include "tensorbus/model.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.hpp"
#include "message.hpp"
#include "model_support.hpp"
#include "module.hpp"
#include "record.hpp"
#include "support.hpp"
#include "tensorbus/ort/backends.hpp"

namespace tensorbus::python {
namespace {

using namespace nb::literals;

std::string to_path(nb::handle path) {
  const nb::bytes encoded(nb::module_::import_("os").attr("fsencode")(path));
  std::string text(encoded.c_str(), encoded.size());
  if (text.find('\0') != std::string::npos) fail<ArgumentError>("a path cannot hold a null byte");
  return text;
}

std::optional<Device> to_model_device(nb::handle device) {
  if (device.is_none()) return {};
  if (!PyUnicode_Check(device.ptr()) || to_text(device, "device") != "auto")
    return to_device(device);
  const WithoutGil released;
  return ort::select_device();
}

nb::dict to_dict(nb::handle mapping, const char* what) {
  if (PyDict_Check(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys")) {
    fail<TypeError>(what, " must be a dict, not ", class_name(mapping));
  }
  return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping));
}

void construct(Model* self, nb::handle path, nb::handle device, nb::handle precision,
               nb::handle provider, nb::handle provider_options, bool fixed_addresses,
               nb::handle threads) {
  ModelOptions options{.device = to_model_device(device),
                       .precision = std::string(to_text(precision, "precision")),
                       .fixed_addresses = fixed_addresses,
                       .threads = to_count(threads, "threads")};
  if (!provider.is_none()) options.provider = to_path(provider);
  if (!provider_options.is_none()) {
    for (const auto& [key, value] : to_dict(provider_options, "provider_options")) {
      const nb::str text(PyBool_Check(value.ptr()) ? nb::int_(value.ptr() == Py_True ? 1 : 0)
                                                   : value);
      options.provider_options.emplace(to_text(key, "a provider option's name"), text.c_str());
    }
  }
  // A serialised model starts with the tag of its `ir_version`.
  if (PyBytes_Check(path.ptr()) && nb::len(path) > 0 &&
      nb::borrow<nb::bytes>(path).c_str()[0] == '\b') {
    fail<TypeError>("path must name a file, not hold a model's bytes: save them first");
  }
  const std::string file = to_path(path);
  const nb::object library = nb::module_::import_("tensorbus._onnxruntime").attr("find_library")();
  if (!library.is_none()) set_onnxruntime_library(to_path(library));
  const WithoutGil released;
  new (self) Model(file, options);
}

std::vector<NamedTensor> to_tensors(const nb::dict& arrays, const Stream& stream) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(arrays.size());
  for (const auto& [name, array] : arrays) {
    tensors.emplace_back(std::string(to_text(name, "a tensor's name")), to_tensor(array, stream));
  }
  return tensors;
}

std::vector<NamedTensor> to_inputs(const Model& model, nb::handle inputs, const Stream& stream) {
  // A lone array, or a message of one, will do for a model with one input.
  if (!PyDict_Check(inputs.ptr()) &&
      std::ranges::count(model.inputs(), false, &Port::optional) == 1) {
    const std::string& name = model.inputs().front().name;
    if (!nb::hasattr(inputs, "keys")) return {{name, to_tensor(inputs, stream)}};
    if (nb::isinstance<HeldMessage>(inputs) && nb::cast<HeldMessage&>(inputs).get().size() == 1) {
      return {{name, to_tensor(inputs.attr("tensor"), stream)}};
    }
  }
  return to_tensors(to_dict(inputs, "inputs"), stream);
}

nb::object run(Model& model, nb::handle inputs, nb::handle outputs, nb::handle stream_argument) {
  if (inputs.is_none() || PyList_Check(inputs.ptr())) {  // As for `InferenceSession.run`.
    fail<TypeError>("the inputs come first, as in model.run({name: array}), not ",
                    class_name(inputs));
  }
  const Device device = model.device();
  Stream stream = to_stream(stream_argument, device);
  if (!device.is_cpu()) stream = stream.on(device);
  const std::vector<NamedTensor> given = to_inputs(model, inputs, stream);

  if (!outputs.is_none()) {
    const nb::dict arrays = to_dict(outputs, "outputs");
    const std::vector<NamedTensor> targets = to_tensors(arrays, stream);
    {
      const WithoutGil released;
      model.run(given, targets, stream);
    }
    if (stream) {
      for (const auto& [name, array] : arrays) set_writer(array, stream);
    }
    return nb::borrow(outputs);
  }
  std::vector<NamedTensor> results;
  {
    const WithoutGil released;
    results = model.run(given, stream);
  }
  nb::dict arrays;
  for (auto& [name, tensor] : results) {
    arrays[from_text(name)] = from_tensor(std::move(tensor), device.is_cpu() ? Stream() : stream);
  }
  return arrays;
}

nb::object shape_of(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list extents;
  for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
    const std::int64_t extent = (*port.shape)[axis];
    const std::string& name = port.axis_names[axis];
    extents.append(extent >= 0 ? nb::cast(extent) : name.empty() ? nb::none() : from_text(name));
  }
  return nb::tuple(extents);
}

void bind_records(nb::module_& module) {
  Record<Port>(module, "Port", "An input or an output, as the model declares it.")
      .field("name", &Port::name, "Its key in `Model.run`.")
      .computed(
          "dtype", [](const Port& self) { return from_dtype(self.dtype); }, "A `numpy.dtype`.")
      .computed("shape", shape_of,
                "An extent that may change is its name, or None. None if even the rank is open.")
      .computed(
          "device", [](const Port& self) { return from_text(self.device.name()); },
          "Where the model reads or writes it. A tensor that lies elsewhere is copied.")
      .field("optional", &Port::optional, "Whether it overrides an initializer of the model.");
  Record<ModelStats>(module, "ModelStats", "What a model has done since it was loaded.")
      .field("runs", &ModelStats::runs, "Runs that succeeded.")
      .field("replays", &ModelStats::replays, "Launches of CUDA graphs, by our provider.")
      .field("captures", &ModelStats::captures, "CUDA graphs that our provider has made.")
      .field("copies", &ModelStats::copies, "Tensors that could not be used where they lay.")
      .field("bytes_copied", &ModelStats::bytes_copied,
             "Their bytes, and those that our provider moved for the nodes that it left.")
      .field("nodes_left", &ModelStats::nodes_left, "How many nodes went to other providers.");
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_records(module);
  nb::class_<Model>(module, "Model",
                    "An ONNX model, run by ONNX Runtime on tensors where they lie. Any thread may "
                    "call it.")
      .def(
          "__init__", construct, "path"_a, "device"_a = nb::none(), "precision"_a = "fp32",
          "provider"_a = nb::none(), nb::kw_only(), "provider_options"_a = nb::none(),
          "fixed_addresses"_a = false, "threads"_a = 0,
          "Loads the file at `path`.\n\n"
          "`device` is 'cpu', 'cuda:N' or 'auto'; by default the CPU, unless the provider is one "
          "of "
          "GPUs. `provider` is 'tensorbus' (the default on a GPU), 'cpu', 'cuda', 'tensorrt', "
          "another of ONNX Runtime's, or the path of a plugin. With 'tensorbus', `precision` may "
          "be "
          "'fp16' or 'bf16'. `fixed_addresses` stages all tensors through buffers that never move. "
          "`threads` is for nodes on the CPU; 0 means one for each core.")
      .def("run", run, "inputs"_a.none(), "outputs"_a = nb::none(), "stream"_a = nb::none(),
           "Runs the model on a dict of arrays, or on a lone array if it has one input.\n\n"
           "Returns a dict of `Tensor`, which a publisher on the model's device sends without a "
           "copy. Given `outputs`, a dict of writable arrays, it computes those, and returns that "
           "dict. On a GPU the run is queued on `stream`, and keeps its arrays alive until it has "
           "finished.")
      .def_prop_ro(
          "inputs",
          [](const Model& self) { return std::vector(self.inputs().begin(), self.inputs().end()); },
          "A `Port` for each input.")
      .def_prop_ro(
          "outputs",
          [](const Model& self) {
            return std::vector(self.outputs().begin(), self.outputs().end());
          },
          "A `Port` for each output.")
      .def_prop_ro(
          "device", [](const Model& self) { return self.device().name(); },
          "Where it runs, and where its outputs lie.")
      .def_prop_ro("provider", &Model::provider, "The name of its execution provider.")
      .def_prop_ro(
          "nodes_left",
          [](const Model& self) {
            nb::list lines;
            for (const std::string& line : self.nodes_left()) lines.append(from_text(line));
            return lines;
          },
          "A line for each node that went to another provider.")
      .def_prop_ro("stats", &Model::stats, "A `ModelStats`, as of now.")
      .def("__repr__", [](const Model& self) {
        return detail::concat("<tensorbus.Model on ", self.device(), " with ", self.provider(),
                              ">");
      });
}

}  // namespace tensorbus::python
