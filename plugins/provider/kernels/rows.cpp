// Sets up the kernels of device/rows.cuh.
#include <algorithm>

#include "kernels/families.hpp"
#include "kernels/writer.hpp"

namespace tensorbus::provider {
namespace {

/// A thread has about this many loads in flight; further turns each cost a trip to memory.
constexpr std::int64_t quick_turns = 4;
constexpr std::int64_t most_kept_values = 64;

/// The operand with the most elements of its own, whose memory the threads follow.
const Tensor& lead_of(const Step& step) {
  const auto own_elements = [](const Tensor& tensor) {
    std::int64_t count = 1;
    for (const Run& run : runs_of(tensor, row_major(tensor.rank())))
      count *= run.stride != 0 ? run.size : 1;
    return count;
  };
  return *std::ranges::max_element(step.inputs.begin(),
                                   step.inputs.begin() + static_cast<int>(step.operand_count()), {},
                                   own_elements);
}

struct Teams {
  Teams(const Step& step, const Dims& combined_axes, DType held, const Target& target) {
    const Tensor& lead = lead_of(step);
    Dims kept;
    Dims combined;
    for (const std::int64_t axis : lead.order()) {
      const bool is_kept = std::ranges::count(combined_axes, axis) == 0;
      (is_kept ? kept : combined).push_back(axis);
      if (lead.shape[axis] != 1 && lead.strides[axis] != 0) across = is_kept;
    }
    rows = count_along(lead, kept);
    columns = count_along(lead, combined);
    const auto element = static_cast<std::int64_t>(size_of(lead.dtype));
    const int width =
        width_dividing(innermost_run(lead, across ? kept : combined).size,
                       std::min<std::int64_t>(16 / element, 32 / static_cast<int>(size_of(held))));
    position = {{{"row", kept}, {"column", combined}}, std::min(width, 8), across};
    count = across ? rows / position.width : rows;
    steps = across ? columns : columns / position.width;

    // Across the rows, neighbouring teams should fill a sector of memory together.
    const std::int64_t neighbours =
        std::min(ceil_power(count), std::max<std::int64_t>(32 / element / position.width, 1));
    const std::int64_t most_lanes = across ? 256 / neighbours : 1024;
    const std::int64_t busy = std::int64_t{target.processors} * 1024;
    lanes = across ? 1 : std::min<std::int64_t>(ceil_power(steps), 32);
    while (lanes < most_lanes && turns() > quick_turns &&
           (count * lanes < busy || turns() * position.width > most_kept_values)) {
      lanes *= 2;
    }
    threads = std::max<std::int64_t>(across ? lanes * neighbours : lanes,
                                     count * lanes * 4 < busy ? 64 : 256);
  }

  std::int64_t turns() const { return divide_up(steps, lanes * parts); }
  std::int64_t blocks() const { return divide_up(count, threads / lanes); }

  Kernel kernel(const char* function, Writer& writer) const {
    writer.constants({{"columns", columns},
                      {"width", position.width},
                      {"lanes", lanes},
                      {"turns", turns()},
                      {"parts", parts}});
    writer.flags({{"across", across}});
    return {.name = function,
            .header = "rows.cuh",
            .function = function,
            .members = writer.text(),
            .grid = {static_cast<unsigned>(blocks()), static_cast<unsigned>(parts), 1},
            .threads = static_cast<unsigned>(threads),
            .extent = static_cast<unsigned>(rows)};
  }

  Position position;
  bool across = false;
  std::int64_t rows, columns;
  std::int64_t count, steps;  // of teams, and of loads along a row
  std::int64_t lanes, threads;
  std::int64_t parts = 1;
};

std::string neutral_of(Reduction reduction, DType held) {
  const bool is_max = reduction == Reduction::max;
  if (!is_max && reduction != Reduction::min) return reduction == Reduction::product ? "1" : "0";
  if (is_float(held)) return is_max ? "-infinity()" : "infinity()";
  const std::int64_t highest = held == DType::int32 ? INT32_MAX : INT64_MAX;
  return literal_of(held, 0, is_max ? -highest - 1 : highest);
}

const char* formula_of(Reduction reduction) {
  if (reduction == Reduction::max) return formula_of(Op::max);
  if (reduction == Reduction::min) return formula_of(Op::min);
  return formula_of(reduction == Reduction::product ? Op::multiply : Op::add);
}

}  // namespace

Kernel reduce_kernel(const Problem& problem, const Target& target) {
  const Step& step = problem.step;
  const auto& [reduction, source] = std::get<Reduce>(step.work);
  const DType held = held_as(source.back().type);
  Dims combined;
  for (const std::int64_t axis : row_major(step.output.rank())) {
    if (step.output.shape[axis] == 1) combined.push_back(axis);
  }
  Teams teams(step, combined, held, target);
  // Meeting costs the blocks about as much as this many turns.
  constexpr std::int64_t turns_for_parts = 24;
  if (teams.turns() > turns_for_parts && teams.blocks() < target.processors) {
    teams.parts = std::min(divide_up(teams.turns(), 8), 2 * target.processors / teams.blocks());
  }

  Writer writer(problem);
  writer.type("Value", held);
  writer.flags({{"averages", reduction == Reduction::mean}});
  writer.function("Value neutral()", neutral_of(reduction, held));
  writer.function("Value combine(Value a, Value b)", formula_of(reduction));
  writer.source(source, teams.position);
  const int rows_per_team = teams.across ? teams.position.width : 1;
  writer.epilogue(step.epilogue, {{teams.position.indices[0]}, rows_per_team}, held);
  Kernel kernel = teams.kernel("reduce", writer);
  if (teams.parts > 1) {
    kernel.workspace_bytes = teams.blocks() * (teams.threads / teams.lanes) * teams.parts *
                             rows_per_team * size_of(held);
  }
  return kernel;
}

Kernel normalize_kernel(const Problem& problem, const Target& target) {
  const auto& [norm, axes, epsilon, source] = std::get<Normalize>(problem.step.work);
  const Teams teams(problem.step, axes, DType::float32, target);
  // A block of 1,024 threads leaves each of them 64 registers.
  const std::int64_t room = teams.threads > 512 ? most_kept_values / 2 : most_kept_values;
  Writer writer(problem);
  writer.flags({{"kept", teams.turns() * teams.position.width <= room},
                {"exponentiates", norm == Norm::softmax || norm == Norm::log_softmax},
                {"takes_log", norm == Norm::log_softmax},
                {"centres", norm == Norm::standard},
                {"is_rough", writer.is_rough()}});
  writer.function("float epsilon()", literal_of(DType::float32, epsilon));
  writer.source(source, teams.position);
  writer.epilogue(problem.step.epilogue, teams.position);
  return teams.kernel("normalize", writer);
}

}  // namespace tensorbus::provider
