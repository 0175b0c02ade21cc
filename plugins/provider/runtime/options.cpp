#include "runtime/options.hpp"

#include <tensorbus_provider.h>

#include <charconv>
#include <climits>
#include <stdexcept>
#include <vector>

#include "tensor/text.hpp"

namespace tensorbus::provider {
namespace {

using detail::fail;
using detail::quote;

std::uint64_t parse_number(const std::string& key, const std::string& text, std::uint64_t least,
                           std::uint64_t most) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < least || value > most) {
    fail<std::invalid_argument>("the option ", key, " takes a decimal number from ", least, " to ",
                                most, ", not ", quote(text));
  }
  return value;
}

/// Hands out the entries by key, and knows in the end which keys exist and which were never asked
/// for.
class Reader {
 public:
  explicit Reader(std::map<std::string, std::string> entries) : entries_(std::move(entries)) {}

  std::optional<std::string> text(const std::string& key) {
    keys_ += (keys_.empty() ? "" : ", ") + key;
    auto entry = entries_.extract(key);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

  std::optional<int> number(const std::string& key, int least) {
    const auto given = text(key);
    if (!given) return std::nullopt;
    return static_cast<int>(parse_number(key, *given, least, INT_MAX));
  }

  template <class T>
  void choose(const std::string& key, T& result,
              const std::vector<std::pair<std::string, T>>& choices) {
    const auto given = text(key);
    if (!given) return;
    std::string names;
    for (const auto& [name, value] : choices) {
      if (name == *given) return void(result = value);
      names += (names.empty() ? "" : ", ") + name;
    }
    fail<std::invalid_argument>("the option ", key, " takes one of ", names, ", not ",
                                quote(*given));
  }

  void flag(const std::string& key, bool& result) {
    choose<bool>(key, result,
                 {{"0", false},
                  {"1", true},
                  {"false", false},
                  {"true", true},
                  {"False", false},
                  {"True", true}});
  }

  void flag_or_auto(const std::string& key, std::optional<bool>& result) {
    choose<std::optional<bool>>(key, result,
                                {{"auto", std::nullopt},
                                 {"0", false},
                                 {"1", true},
                                 {"false", false},
                                 {"true", true},
                                 {"False", false},
                                 {"True", true}});
  }

  void refuse_the_rest() const {
    if (entries_.empty()) return;
    fail<std::invalid_argument>("there is no option ", quote(entries_.begin()->first),
                                "; the options are ", keys_);
  }

 private:
  std::map<std::string, std::string> entries_;
  std::string keys_;
};

}  // namespace

Stream parse_stream(const std::string& text) {
  return reinterpret_cast<Stream>(
      parse_number(TENSORBUS_PROVIDER_USER_COMPUTE_STREAM, text, 0, UINTPTR_MAX));
}

Options parse_options(const std::map<std::string, std::string>& entries) {
  Reader reader(entries);
  Options options;
  options.device_id = reader.number(TENSORBUS_PROVIDER_DEVICE_ID, 0);
  reader.flag(TENSORBUS_PROVIDER_ENABLE_CUDA_GRAPH, options.graphs);
  if (const auto runs = reader.number(TENSORBUS_PROVIDER_WARM_UP_RUNS, 0))
    options.warm_up_runs = *runs;

  Stream stream = parse_stream(reader.text(TENSORBUS_PROVIDER_USER_COMPUTE_STREAM).value_or("0"));
  bool has_stream = false;
  reader.flag(TENSORBUS_PROVIDER_HAS_USER_COMPUTE_STREAM, has_stream);
  if (has_stream || stream != nullptr) options.stream = stream;

  reader.flag(TENSORBUS_PROVIDER_USE_TF32, options.use_tf32);
  reader.choose<bool>(TENSORBUS_PROVIDER_CONV_ALGO_SEARCH, options.time_kernels,
                      {{"EXHAUSTIVE", true}, {"HEURISTIC", false}, {"DEFAULT", false}});
  reader.choose<DType>(
      TENSORBUS_PROVIDER_PRECISION, options.precision,
      {{"fp32", DType::float32}, {"fp16", DType::float16}, {"bf16", DType::bfloat16}});
  if (const auto plans = reader.number(TENSORBUS_PROVIDER_MAX_CACHED_PLANS, 1))
    options.max_cached_plans = *plans;
  options.stats_id = reader.text(TENSORBUS_PROVIDER_STATS_ID).value_or("");
  reader.flag(TENSORBUS_PROVIDER_PROFILE, options.profile);
  reader.flag(TENSORBUS_PROVIDER_PREFER_LIBRARIES, options.prefer_libraries);
  options.cache_dir = reader.text(TENSORBUS_PROVIDER_CACHE_DIR);
  reader.flag_or_auto(TENSORBUS_PROVIDER_PARALLEL_BRANCHES, options.parallel_branches);
  reader.flag_or_auto(TENSORBUS_PROVIDER_DEPENDENT_LAUNCH, options.dependent_launch);
  reader.flag_or_auto(TENSORBUS_PROVIDER_PREFETCH_WEIGHTS, options.prefetch_weights);
  reader.refuse_the_rest();
  return options;
}

}  // namespace tensorbus::provider
