// An expression is evaluated a run of elements at a time, term by term, so that loops vectorise.
#include "planner/host_math.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "planner/elements.hpp"

namespace tensorbus::provider {
namespace {

using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atanh, std::ceil, std::cos,
    std::cosh, std::erf, std::exp, std::expm1, std::floor, std::fmod, std::log, std::log1p,
    std::pow, std::rint, std::sin, std::sinh, std::sqrt, std::tan, std::tanh;

/// Short enough for the cache lines of a transposed input to last from one row to the next.
constexpr std::int64_t longest_run = 256;

template <class T>
constexpr bool all = true;
template <class T>
constexpr bool booleans = std::is_same_v<T, bool>;
template <class T>
constexpr bool numbers = !booleans<T>;
template <class T>
constexpr bool floats = std::is_floating_point_v<T>;
template <class T>
constexpr bool integers = numbers<T> && !floats<T>;

/// One term's values for a run of elements.
struct Run {
  Run() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros
  template <class T>
  T* as() {
    return reinterpret_cast<T*>(bytes);
  }
  alignas(16) std::byte bytes[longest_run * sizeof(double)];
};

template <class T, class First, int Operands, class Function>
void map(Run& out, std::array<Run*, 3> in, std::int64_t count, Function function) {
  auto* results = out.as<decltype(function(First{}, T{}, T{}))>();
  for (std::int64_t i = 0; i < count; ++i) {
    results[i] = function(in[0]->as<First>()[i], Operands > 1 ? in[1]->as<T>()[i] : T{},
                          Operands > 2 ? in[2]->as<T>()[i] : T{});
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): `types` names a template
template <class T>
void compute(Op op, Run& out, std::array<Run*, 3> in, std::int64_t count) {
  switch (op) {
#define TENSORBUS_CASE(name, operands, types, formula)                                         \
  case Op::name:                                                                               \
    if constexpr (types<T>) {                                                                  \
      return map<T, std::conditional_t<Op::name == Op::select, bool, T>, operands>(            \
          out, in, count,                                                                      \
          [](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) { return (formula); }); \
    }                                                                                          \
    break;
    TENSORBUS_FORMULAS(TENSORBUS_CASE)  // NOLINT(misc-redundant-expression): tests for NaN
#undef TENSORBUS_CASE
    default:
      break;
  }
  throw std::logic_error(std::string(name_of(op)) + " is not defined for its operands' type");
}
// NOLINTEND(bugprone-macro-parentheses)

/// Where a run lies in one tensor.
struct Row {
  std::byte* start;
  std::int64_t stride;
};

void load(DType dtype, Row row, const std::int32_t* distances, Run& out, std::int64_t count) {
  with_stored_type(dtype, [&]<class Stored>(Stored) {
    const auto* from = reinterpret_cast<const Stored*>(row.start);
    auto* to = out.as<decltype(widen(Stored{}))>();
    if (distances != nullptr) {
      for (std::int64_t i = 0; i < count; ++i) to[i] = widen(from[i * row.stride + distances[i]]);
    } else if (row.stride == 1) {
      for (std::int64_t i = 0; i < count; ++i) to[i] = widen(from[i]);
    } else {
      for (std::int64_t i = 0; i < count; ++i) to[i] = widen(from[i * row.stride]);
    }
  });
}

/// Converts `values` of the type `held` to `dtype`, and writes them densely.
void convert(DType held, Run& values, DType dtype, std::byte* start, std::int64_t count) {
  with_held_type(held, [&]<class Held>(Held) {
    with_stored_type(dtype, [&]<class Stored>(Stored) {
      auto* to = reinterpret_cast<Stored*>(start);
      for (std::int64_t i = 0; i < count; ++i) to[i] = narrow<Stored>(values.as<Held>()[i]);
    });
  });
}

void evaluate_run(const Expression& expression, std::span<const Row> rows, DType stored,
                  std::span<Run> runs, std::int64_t count) {
  Run& spare = runs.back();
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const Term& term = expression[i];
    const auto [a, b, c] = term.operands;
    if (term.op == Op::input || term.op == Op::fetch || term.op == Op::result) {
      load(term.type, rows[term.op == Op::result ? rows.size() - 2 : term.integer],
           term.op == Op::fetch ? runs[a].as<std::int32_t>() : nullptr, runs[i], count);
    } else if (term.op == Op::literal) {
      with_held_type(term.type, [&]<class T>(T) {
        std::fill_n(runs[i].as<T>(), count,
                    floats<T> ? static_cast<T>(term.real) : static_cast<T>(term.integer));
      });
    } else if (term.op == Op::cast) {
      convert(expression[a].type, runs[a], term.type, spare.bytes, count);
      load(term.type, {spare.bytes, 1}, nullptr, runs[i], count);
    } else {
      with_held_type(
          expression[term.operands.at(operand_count(term.op) - 1)].type,
          [&]<class T>(T) { compute<T>(term.op, runs[i], {&runs[a], &runs[b], &runs[c]}, count); });
    }
  }
  const auto [start, stride] = rows.back();
  convert(expression.back().type, runs[expression.size() - 1], stored,
          stride == 1 ? start : spare.bytes, count);
  const auto size = static_cast<std::int64_t>(size_of(stored));
  for (std::int64_t i = 0; stride != 1 && i < count; ++i)
    std::memcpy(start + i * stride * size, spare.bytes + i * size, size);
}

/// The views with their axes in the order of the last one's memory, joined where all allow it.
std::vector<Tensor> coalesce(std::span<const HostView> views) {
  std::vector<Tensor> result;
  for (const auto& [base, view] : views) result.push_back({-1, view.dtype, {1}, {0}, view.offset});
  for (const std::int64_t axis : views.back().view.order()) {
    const std::int64_t size = views.back().view.shape[axis];
    if (size == 1) continue;
    bool joins = true;
    for (std::size_t i = 0; i < views.size() && result[i].shape.back() != 1; ++i)
      joins &= result[i].strides.back() == views[i].view.strides[axis] * size;
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (!joins) result[i] = result[i].split(result[i].rank() - 1, 1);
      result[i].shape.back() *= size;
      result[i].strides.back() = views[i].view.strides[axis];
    }
  }
  return result;
}

}  // namespace

float load_float(const std::byte* base, DType dtype, std::int64_t index) {
  float value = 0;
  with_stored_type(dtype, [&]<class Stored>(Stored) {
    value = static_cast<float>(widen(reinterpret_cast<const Stored*>(base)[index]));
  });
  return value;
}

void store_float(std::byte* base, DType dtype, std::int64_t index, float value) {
  with_stored_type(dtype, [&]<class Stored>(Stored) {
    reinterpret_cast<Stored*>(base)[index] = narrow<Stored>(value);
  });
}

void evaluate(const Expression& expression, std::span<const HostView> inputs,
              const HostView& output) {
  if (output.view.count() == 0) return;
  std::vector<HostView> all_views(inputs.begin(), inputs.end());
  all_views.push_back(output);
  const std::vector<Tensor> views = coalesce(all_views);
  const std::int64_t length = views[0].shape.back();
  std::vector<Run> runs(expression.size() + 1);
  std::vector<Row> rows(views.size());
  std::vector<Tensor> starts = views;
  for (Tensor& start : starts) start.shape.back() = 1;
  for (std::int64_t done = 0; done < length; done += longest_run) {
    for_each_element(starts, [&](const Dims& indices) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        const std::int64_t stride = views[i].strides.back();
        rows[i] = {all_views[i].base + (indices[i] + done * stride) * size_of(views[i].dtype),
                   stride};
      }
      evaluate_run(expression, rows, output.view.dtype, runs, std::min(longest_run, length - done));
    });
  }
}

void copy_on_host(const HostView& from, const HostView& to) {
  evaluate({{Op::input, from.view.dtype}}, {&from, 1}, to);
}

}  // namespace tensorbus::provider
