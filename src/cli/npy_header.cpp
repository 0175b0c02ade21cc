#include "cli/npy_header.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::fail;
using detail::quote;

constexpr bool little_endian = std::endian::native == std::endian::little;

struct TypeCode {
  std::string_view code;
  DType dtype;
};

using namespace dtypes;
constexpr auto type_codes = std::to_array<TypeCode>({
    {"b1", boolean},
    {"i1", int8},
    {"i2", int16},
    {"i4", int32},
    {"i8", int64},
    {"u1", uint8},
    {"u2", uint16},
    {"u4", uint32},
    {"u8", uint64},
    {"f2", float16},
    {"f4", float32},
    {"f8", float64},
    {"c8", complex64},
    {"c16", complex128},
});

/// Reads the few kinds of Python literal that a header holds.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(quote(token));
  }

  /// After an item: takes the comma, unless `closer` comes next.
  void separator(char closer) {
    if (!take(",") && !rest_.starts_with(closer)) refuse("a comma");
  }

  std::string_view string() {
    take("u");  // Python 2
    const char mark = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) refuse("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool truth() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  Dims tuple() {
    Dims values;
    for (expect("("); !take(")"); separator(')')) {
      std::int64_t value = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      if (parsed.ec != std::errc{} || value < 0) refuse("an extent");
      rest_.remove_prefix(parsed.ptr - rest_.data());
      take("L");  // Python 2
      values.push_back(value);
    }
    return values;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail<Error>("its header is damaged: expected ", expected, " at ", quote(rest_.substr(0, 24)));
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

DType raw_dtype_for(std::string_view code, std::optional<DType> named) {
  if (!named) {
    fail<Error>("it holds raw bytes (", quote(code),
                "), as NumPy saves bfloat16 and the 8-bit floats. Name their type with --dtype");
  }
  if (named->is_packed() || code.substr(1) != concat(named->itemsize())) {
    fail<Error>("its elements (", quote(code), ") do not have the size of ", *named);
  }
  return *named;
}

DType dtype_for(std::string_view code, std::optional<DType> raw_dtype) {
  for (const auto& [known, dtype] : type_codes) {
    if (code != known) continue;
    if (raw_dtype && dtype != *raw_dtype) {
      fail<Error>("it holds ", dtype, ", not ", *raw_dtype, ". --dtype converts nothing");
    }
    return dtype;
  }
  if (code.starts_with('V') || code == "f1") return raw_dtype_for(code, raw_dtype);
  if (code.starts_with('O')) {
    fail<Error>("it holds pickled Python objects, not numbers. Save a numeric array instead");
  }
  const char* kind = code.starts_with('U') || code.starts_with('S')   ? "strings"
                     : code.starts_with('M') || code.starts_with('m') ? "dates or durations"
                                                                      : "elements";
  fail<Error>("it holds ", kind, " of type ", quote(code),
              ", which no tensor can. Convert the array with astype() before saving it");
}

void read_descr(Literals& literals, std::optional<DType> raw_dtype, NpyHeader& header) {
  if (literals.take("[")) {
    fail<Error>("it holds a structured array. Save one field, or convert it with ",
                "numpy.lib.recfunctions.structured_to_unstructured");
  }
  std::string_view code = literals.string();
  header.foreign_byte_order = code.starts_with(little_endian ? '>' : '<');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  header.dtype = dtype_for(code, raw_dtype);
}

}  // namespace

NpyHeader parse_npy_header(std::string_view text, std::optional<DType> raw_dtype) {
  NpyHeader header;
  bool has_descr = false, has_order = false, has_shape = false;
  Literals literals(text);
  for (literals.expect("{"); !literals.take("}"); literals.separator('}')) {
    const std::string_view key = literals.string();
    literals.expect(":");
    if (key == "descr") {
      read_descr(literals, raw_dtype, header);
      has_descr = true;
    } else if (key == "fortran_order") {
      header.fortran_order = literals.truth();
      has_order = true;
    } else if (key == "shape") {
      header.shape = literals.tuple();
      has_shape = true;
    } else {
      fail<Error>("its header has the unknown key ", quote(key));
    }
  }
  if (!has_descr || !has_order || !has_shape) {
    fail<Error>("its header lacks one of 'descr', 'fortran_order' and 'shape'");
  }
  return header;
}

std::string format_npy_header(const Dims& shape, DType dtype) {
  if (dtype.is_packed()) fail<Error>("a .npy file cannot hold ", dtype);
  const auto* known = std::ranges::find(type_codes, dtype, &TypeCode::dtype);
  std::string text =
      concat("{'descr': '", little_endian ? '<' : '>',
             known != type_codes.end() ? std::string(known->code) : concat('V', dtype.itemsize()),
             "', 'fortran_order': False, 'shape': (");
  for (const std::int64_t extent : shape) text += concat(extent, ", ");
  return text + "), }";
}

}  // namespace tensorbus::cli
