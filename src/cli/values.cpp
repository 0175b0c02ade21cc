#include "cli/values.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

namespace tensorbus::cli {
namespace {

/// Appends the element at `data`.
using Writer = void (*)(std::string& text, const char* data);

template <class T>
T load(const char* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <class T>
void append(std::string& text, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      text += std::isnan(value) ? R"("nan")" : value > 0 ? R"("inf")" : R"("-inf")";
      return;
    }
  }
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

template <class T>
void write_number(std::string& text, const char* data) {
  append(text, load<T>(data));
}

template <class T>
void write_complex(std::string& text, const char* data) {
  write_number<T>(text += '[', data);
  write_number<T>(text += ',', data + sizeof(T));
  text += ']';
}

void write_bool(std::string& text, const char* data) { text += *data ? "true" : "false"; }

void write_bfloat16(std::string& text, const char* data) {
  append(text, std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(data)} << 16));
}

void write_float16(std::string& text, const char* data) {
  using Limits = std::numeric_limits<float>;
  const auto bits = load<std::uint16_t>(data);
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 0   ? std::ldexp(fraction, -24)
                     : exponent < 31 ? std::ldexp(fraction + 1024, exponent - 25)
                     : fraction == 0 ? Limits::infinity()
                                     : Limits::quiet_NaN();
  append(text, bits >> 15 ? -size : size);
}

Writer writer_for(DType dtype) {
  using namespace dtypes;
  static constexpr auto writers = std::to_array<std::pair<DType, Writer>>({
      {boolean, write_bool},
      {int8, write_number<std::int8_t>},
      {int16, write_number<std::int16_t>},
      {int32, write_number<std::int32_t>},
      {int64, write_number<std::int64_t>},
      {uint8, write_number<std::uint8_t>},
      {uint16, write_number<std::uint16_t>},
      {uint32, write_number<std::uint32_t>},
      {uint64, write_number<std::uint64_t>},
      {float16, write_float16},
      {bfloat16, write_bfloat16},
      {float32, write_number<float>},
      {float64, write_number<double>},
      {complex64, write_complex<float>},
      {complex128, write_complex<double>},
  });
  const auto* found = std::ranges::find(writers, dtype, &std::pair<DType, Writer>::first);
  return found != writers.end() ? found->second : nullptr;
}

/// Moves `data` past what it has written.
void write_axis(std::string& text, const TensorView& tensor, std::size_t axis, Writer write,
                const char*& data) {
  if (axis == tensor.rank()) {
    write(text, data);
    data += tensor.dtype().itemsize();
    return;
  }
  text += '[';
  for (std::int64_t i = 0; i < tensor.shape()[axis]; ++i) {
    if (i > 0) text += ',';
    write_axis(text, tensor, axis + 1, write, data);
  }
  text += ']';
}

}  // namespace

std::optional<std::string> preview_values(const TensorView& tensor, std::int64_t limit) {
  const Writer write = writer_for(tensor.dtype());
  if (!write) return {};
  std::string text = "[";
  for (std::int64_t i = 0; i < std::min(limit, tensor.size()); ++i) {
    if (i > 0) text += ", ";
    write(text, static_cast<const char*>(tensor.data()) + i * tensor.dtype().itemsize());
  }
  std::erase(text, '"');
  return text + (tensor.size() > limit ? ", ...]" : "]");
}

std::optional<std::string> json_values(const TensorView& tensor, std::int64_t limit) {
  const Writer write = writer_for(tensor.dtype());
  if (!write) return {};
  // Axis by axis, since [1000000000, 0] has no elements but a great many lists.
  std::int64_t items = 1;
  for (const std::int64_t extent : tensor.shape()) {
    if (__builtin_mul_overflow(items, extent, &items) || items > limit) return {};
  }
  std::string text;
  const auto* data = static_cast<const char*>(tensor.data());
  write_axis(text, tensor, 0, write, data);
  return text;
}

}  // namespace tensorbus::cli
