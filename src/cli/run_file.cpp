#include "cli/run_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus::cli {
namespace {

namespace fs = std::filesystem;
using detail::concat;
using detail::fail;
using detail::quote;
using detail::Setting;

constexpr std::size_t most_bytes = std::size_t{1} << 20;
constexpr std::size_t most_stages = 64;
constexpr Setting model_setting{"model", "FILE"};

std::string lowered(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(most_bytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file && !file.eof()) fail<Error>("cannot read ", quote(path), ": ", std::strerror(errno));
  text.resize(file.gcount());
  if (text.size() > most_bytes) {
    fail<ArgumentError>(path, ": a pipeline file may have at most ",
                        detail::format_bytes(most_bytes));
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.find('\0') != std::string::npos) {
    fail<ArgumentError>(path, ": it is UTF-16, or no text. Save it as UTF-8");
  }
  return text;
}

/// A table's entries in the order of the file, which toml++ does not keep.
std::vector<std::pair<const toml::key*, const toml::node*>> entries_of(const toml::table& table) {
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
  std::ranges::sort(entries, std::less<>(), [](const auto& entry) {
    const toml::source_position& start = entry.first->source().begin;
    return std::pair(start.line, start.column);
  });
  return entries;
}

std::string text_of(const toml::node& node, const Setting& setting) {
  if (const auto* text = node.as_string()) {
    if (text->get().find('\0') == std::string::npos) return text->get();
    fail<ArgumentError>("it holds a null character");
  }
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* number = node.as_floating_point()) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), number->get()).ptr};
  }
  if (node.is_boolean() && setting.name == "provider-option")
    return *node.value<bool>() ? "1" : "0";
  fail<ArgumentError>("expected ", setting.value, ", but got a value of the type ", node.type());
}

/// What the flag of the same name would be given, once for each time that it would be.
std::vector<std::string> values_of(const toml::node& node, const Setting& setting) {
  if (setting.value.empty()) {
    if (!node.is_boolean()) fail<ArgumentError>("expected true or false, without quotes");
    return std::vector<std::string>(*node.value<bool>() ? 1 : 0);
  }
  std::vector<std::string> values;
  if (node.is_table() && setting.value.find('=') != std::string_view::npos) {
    for (const auto& [key, value] : entries_of(*node.as_table())) {
      values.push_back(concat(key->str(), '=', text_of(*value, setting)));
    }
    return values;
  }
  if (!node.is_array()) return {text_of(node, setting)};
  for (const toml::node& item : *node.as_array()) values.push_back(text_of(item, setting));
  if (setting.is_list) {
    if (values.empty() && setting.name == "publish") values.emplace_back();
    return values;
  }
  if (setting.name != "resize" && setting.name != "crop") return {text_of(node, setting)};
  std::string joined;
  for (const std::string& value : values) joined += (joined.empty() ? "" : ",") + value;
  return {joined};
}

const Setting& setting_named(const std::string& name) {
  if (name == model_setting.name) return model_setting;
  const std::span<const Setting> settings = stage_settings();
  const auto found = std::ranges::find(settings, name, &Setting::name);
  if (found != settings.end()) return *found;
  if (name == "count" || name == "wait" || name == "json") {
    fail<ArgumentError>("it is for the whole pipeline: give --", name, " on the command line");
  }
  std::string known = "model";
  for (const Setting& setting : settings)
    known += ", " + spell(setting.name, detail::Spelling::key);
  fail<ArgumentError>("there is no such key. A [[stage]] may have ", known);
}

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  std::string place_of(const toml::source_region& source) const {
    return concat(path_, ':', source.begin.line, ": ");
  }

  /// Each key of `table` replaces what `stage` has under that name.
  void read(const toml::table& table, bool is_top, Stage& stage) const {
    std::set<std::string> seen;
    for (const auto& [key, node] : entries_of(table)) {
      if (is_top && key->str() == "stage") continue;
      const std::string place = place_of(key->source());
      std::string name(key->str());
      std::ranges::replace(name, '_', '-');
      try {
        const Setting& setting = setting_named(name);
        if (!seen.insert(name).second) fail<ArgumentError>("it is given twice");
        std::erase_if(stage.choices, [&](const detail::Choice& old) { return old.name == name; });
        for (std::string& value : values_of(*node, setting))
          add({name, std::move(value), place}, stage);
      } catch (const ArgumentError& error) {
        fail<ArgumentError>(place, key->str(), ": ", error.what());
      }
    }
  }

 private:
  void add(detail::Choice choice, Stage& stage) const {
    const std::string& value = choice.value;
    if (choice.name == "model") {
      stage.model = beside_file(value);
      return;
    }
    if (choice.name == "provider" &&
        (value.find('/') != std::string::npos || value.ends_with(".so"))) {
      choice.value = beside_file(value);
    }
    stage.choices.push_back(std::move(choice));
  }

  std::string beside_file(const std::string& path) const {
    if (path.empty()) fail<ArgumentError>("the path is empty");
    const char* home = std::getenv("HOME");
    if (home && path.starts_with("~/")) return fs::path(home) / path.substr(2);
    return fs::path(path_).parent_path() / path;
  }

  const std::string& path_;
};

}  // namespace

bool is_pipeline_file(const std::string& path) { return lowered(path).ends_with(".toml"); }

std::vector<Stage> read_pipeline_file(const std::string& path) {
  const Reader reader(path);
  toml::table top;
  try {
    top = toml::parse(read_text(path));
  } catch (const toml::parse_error& error) {
    // A bare word is taken for a number or a boolean.
    const auto was_parsing = [&](const char* kind) {
      return error.description().starts_with(concat("Error while parsing ", kind));
    };
    const bool is_value =
        std::ranges::any_of(std::array{"floating-point", "boolean", "value"}, was_parsing);
    fail<ArgumentError>(reader.place_of(error.source()), error.description(),
                        is_value ? ". If it is text, it needs quotes" : "");
  }
  Stage defaults;
  reader.read(top, true, defaults);

  const toml::node* list = top.get("stage");
  if (!list) fail<ArgumentError>(path, ": it has no [[stage]]");
  if (!list->is_array_of_tables()) {
    fail<ArgumentError>(reader.place_of(list->source()),
                        "stage: start each with [[stage]], in double brackets");
  }
  if (list->as_array()->size() > most_stages) {
    fail<ArgumentError>(path, ": it may have at most ", most_stages, " stages");
  }
  std::vector<Stage> stages;
  for (const toml::node& table : *list->as_array()) {
    Stage& stage = stages.emplace_back(defaults);
    stage.place = reader.place_of(table.source());
    reader.read(*table.as_table(), false, stage);
    if (stage.model.empty()) fail<ArgumentError>(stage.place, "model is required");
  }
  return stages;
}

}  // namespace tensorbus::cli
