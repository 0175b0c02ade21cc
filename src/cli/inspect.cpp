#include <charconv>
#include <iomanip>
#include <memory>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "serve/inspection.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::Inspection;

struct Call {
  std::string model;
  std::vector<std::string> shapes;
  std::string precision = "fp32";
  std::string device = "cuda:0";
  bool json = false;
  bool profile = false;
};

/// "image=1x3x224x224", or with commas.
std::pair<std::string, Dims> parse_shape(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const auto refuse = [&] {
    detail::fail<ArgumentError>("--shape takes an input's name and its extents, as in ",
                                "image=1x3x224x224, not ", detail::quote(text));
  };
  if (equals == 0 || equals == std::string::npos) refuse();
  Dims shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data() + equals; at != end && at + 1 != end;) {
    std::int64_t extent = -1;
    at = std::from_chars(at + 1, end, extent).ptr;
    const bool is_separated = at == end || ((*at == 'x' || *at == ',') && at + 1 != end);
    if (extent < 0 || !is_separated || shape.size() == 8) refuse();
    shape.push_back(extent);
  }
  return {text.substr(0, equals), shape};
}

Json describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (std::size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      const std::string& name = port.axis_names[axis];
      const std::int64_t extent = (*port.shape)[axis];
      shape.push_back(extent >= 0 ? Json(extent) : (name.empty() ? Json() : Json(name)));
    }
    list.push_back({{"name", port.name},
                    {"dtype", concat(port.dtype)},
                    {"shape", shape},
                    {"optional", port.optional}});
  }
  return list;
}

Json describe(const Inspection& model) {
  Json result{{"inputs", describe(model.inputs)},
              {"outputs", describe(model.outputs)},
              {"shapes", Json::object()},
              {"plan", Json::array()},
              {"arena_bytes", 0},
              {"unsupported", Json::array()}};
  for (const auto& [name, shape] : model.shapes)
    result["shapes"][name] = std::vector<std::int64_t>(shape.begin(), shape.end());
  std::size_t arena_bytes = 0;
  for (std::size_t part = 0; part < model.plans.size(); ++part) {
    arena_bytes += model.plans[part].arena_bytes;
    const std::size_t first = result["plan"].size();
    for (const Inspection::Step& step : model.plans[part].steps) {
      Json entry{{"step", step.description}, {"part", part}, {"after", Json::array()}};
      for (const std::size_t earlier : step.after) entry["after"].push_back(first + earlier);
      if (step.microseconds)
        entry.update({{"kernel", step.kernel}, {"microseconds", *step.microseconds}});
      result["plan"].push_back(entry);
    }
  }
  result["arena_bytes"] = arena_bytes;
  for (const auto& [type, name, reason] : model.unsupported)
    result["unsupported"].push_back({{"op_type", type}, {"name", name}, {"reason", reason}});
  if (!model.problem.empty()) result["problem"] = model.problem;
  return result;
}

void print_plan(const Inspection::Plan& plan) {
  print(concat("\nplan: ", plan.steps.size(), plan.steps.size() == 1 ? " step" : " steps",
               ", with an arena of ", detail::format_bytes(plan.arena_bytes)));
  const auto time = [](double microseconds) {
    return concat(std::fixed, std::setprecision(1), std::setw(8), microseconds, " us");
  };
  std::vector<std::vector<std::string>> rows;
  std::optional<double> total;
  for (const Inspection::Step& step : plan.steps) {
    std::vector<std::string> row{concat(std::setw(5), rows.size())};
    if (step.microseconds) {
      row.insert(row.end(), {time(*step.microseconds), printable(step.kernel)});
      total = total.value_or(0) + *step.microseconds;
    }
    row.push_back(printable(step.description));
    rows.push_back(std::move(row));
  }
  if (total) rows.push_back({"", time(*total), "", "in all, with no step overlapping another"});
  print_table(rows);
}

void print_text(const Inspection& model) {
  std::vector<std::vector<std::string>> rows;
  for (const Port& port : model.inputs) {
    const auto planned = model.shapes.find(port.name);
    const bool is_open = planned != model.shapes.end() && port.shape != planned->second;
    rows.push_back(
        {port.optional ? "optional input" : "input", printable(port.name),
         printable(concat(port)) + (is_open ? concat(", planned for ", planned->second) : "")});
  }
  for (const Port& port : model.outputs)
    rows.push_back({"output", printable(port.name), printable(concat(port))});
  print_table(rows);
  for (const Inspection::Plan& plan : model.plans) print_plan(plan);
  if (!model.problem.empty()) print("\nthe plan is incomplete: " + printable(model.problem));
  if (model.has_guessed_shapes)
    print("\nopen extents were taken to be 1; give others with --shape");
  print(model.unsupported.empty()
            ? "\nunsupported: none"
            : concat("\nunsupported, and left to the CPU: ", model.unsupported.size()));
  for (const auto& [type, name, reason] : model.unsupported)
    print(printable(concat("  ", type, " '", name, "': ", reason)));
}

void inspect(const Call& call) {
  detail::InspectionOptions options{call.precision};
  for (const std::string& text : call.shapes) {
    const auto [entry, is_new] = options.shapes.insert(parse_shape(text));
    if (!is_new)
      detail::fail<ArgumentError>("--shape names ", detail::quote(entry->first), " twice");
  }
  if (call.profile) options.profile = Device(call.device);
  if (options.profile && options.profile->is_cpu())
    throw ArgumentError("--profile needs a GPU, not the CPU");
  const Inspection model = detail::inspect(call.model, options);
  call.json ? print_json(describe(model)) : print_text(model);
}

}  // namespace

void add_inspect(CLI::App& app) {
  const auto call = std::make_shared<Call>();
  CLI::App& command = *app.add_subcommand("inspect", "Show how an ONNX model would run on a GPU");
  command.add_option("model", call->model, "The ONNX file")->required();
  command
      .add_option("--shape", call->shapes,
                  "The shape of an input with open extents, as in image=1x3x224x224")
      ->type_name("NAME=SHAPE")
      ->allow_extra_args(false);
  command.add_option("--precision", call->precision, "As for run")
      ->check(CLI::IsMember({"fp32", "fp16", "bf16"}));
  command.add_flag("--json", call->json, "Print one JSON object");
  CLI::Option* profile = command.add_flag("--profile", call->profile, "Time each step on a GPU");
  command.add_option("--device", call->device, "The GPU for --profile; cuda:0 by default")
      ->needs(profile);
  command.callback([call] { inspect(*call); });
}

}  // namespace tensorbus::cli
