// Which of a model's outputs a decoder reads, and whether it can.

#include <algorithm>

#include "serve/decoder.hpp"
#include "serve/filled.hpp"
#include "serve/port_names.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::detail {
namespace {

std::string describe(std::span<const Port> outputs, std::span<const std::size_t> chosen) {
  std::string text;
  for (const std::size_t port : chosen) {
    text += concat(text.empty() ? "" : ", ", quote(outputs[port].name), " (", outputs[port], ')');
  }
  return text.empty() ? "none" : text;
}

bool ends_in_four(const Port& port) {
  return port.shape && !port.shape->empty() && (*port.shape)[port.shape->size() - 1] == 4;
}

bool is_named_boxes(const Port& port) { return port.name.find("box") != std::string::npos; }

/// Puts DETR's boxes after its logits. False if their shapes and names leave doubt.
bool sort_pair(std::span<const Port> outputs, std::vector<std::size_t>& pair) {
  const Port& first = outputs[pair[0]];
  const Port& second = outputs[pair[1]];
  for (const auto is_boxes : {ends_in_four, is_named_boxes}) {
    if (is_boxes(first) == is_boxes(second)) continue;
    if (is_boxes(first)) std::swap(pair[0], pair[1]);
    return true;
  }
  return false;
}

/// The names that Hugging Face, the DETR repository and torchvision give.
std::vector<std::size_t> usual_outputs(std::span<const Port> outputs, bool finds_boxes) {
  std::vector<std::size_t> usual;
  for (std::size_t port = 0; port < outputs.size(); ++port) {
    const std::string& name = outputs[port].name;
    if (name == "logits" ||
        (finds_boxes ? name == "pred_logits" || name == "pred_boxes" : name == "out")) {
      usual.push_back(port);
    }
  }
  return usual;
}

}  // namespace

std::vector<std::size_t> find_decoded(std::span<const Port> outputs,
                                      std::vector<std::size_t> candidates,
                                      const ServerOptions& options) {
  const std::size_t most = options.nms ? 2 : 1;
  if (!options.decode.empty()) {
    if (options.decode.size() > most) {
      fail<ArgumentError>(options.decode.size(), " outputs cannot be decoded: name one",
                          options.nms ? ", or DETR's logits and boxes" : "");
    }
    candidates.clear();
    for (const std::string& name : options.decode) {
      candidates.push_back(port_named(outputs, name, "output"));
    }
    if (candidates.size() == 2) sort_pair(outputs, candidates);
    return candidates;
  }
  if (auto usual = usual_outputs(outputs, options.nms.has_value()); usual.size() == most) {
    candidates = std::move(usual);
  }
  if (candidates.size() == 1 || (candidates.size() == most && sort_pair(outputs, candidates))) {
    return candidates;
  }
  fail<ArgumentError>("name an output in the option decode: the model has ",
                      describe(outputs, candidates));
}

void rehearse_decoding(std::span<const Port> outputs, std::span<const std::size_t> decoded,
                       const ServerOptions& options, const Decoder::Context& context) {
  Decoder::Task task{.geometry = unchanged(context.image ? context.image->size : vision::Size())};
  // A YOLO's kind is told by how its output's shape goes with the image's.
  const vision::Size size = task.geometry.input;
  const bool is_size_open = context.image && (size.width == 0 || size.height == 0);
  try {
    for (const std::size_t index : decoded) {
      const Port& port = outputs[index];
      if (port.dtype != dtypes::float32 && port.dtype != dtypes::float16 &&
          port.dtype != dtypes::bfloat16) {
        throw ArgumentError("expected float32, float16 or bfloat16");
      }
      if (!port.shape || (is_size_open && !options.top_k)) return;
      Dims shape = *port.shape;
      if (shape.size() > (options.nms ? 2 : 1) && (shape[0] < 0 || options.nms)) shape[0] = 1;
      if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) return;
      task.sources.push_back(zeros(shape, port.dtype, Device::cpu(), {}));
    }
    const std::unique_ptr<Decoder> decoder = Decoder::make(options, context);
    decoder->arrange(task, [](const Dims& shape, DType dtype) { return allocate(shape, dtype); });
    decoder->queue(task, {});
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("cannot decode ", describe(outputs, decoded), ": ", error.what());
  }
}

}  // namespace tensorbus::detail
