#include "cli/play_bag.hpp"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "cli/file.hpp"
#include "cli/output.hpp"
#include "ros/recording.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::quote;

/// Those that are not MCAP are listed too, since each has an error that says what to do.
std::vector<std::string> files_of(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;  // macOS leaves "._NAME" beside what it copies.
    const bool packed = name.ends_with(".mcap.zstd") || name.ends_with(".db3.zstd");
    if (packed && std::filesystem::exists(entry.path().parent_path() / entry.path().stem()))
      continue;
    if (packed || name.ends_with(".mcap") || name.ends_with(".db3")) files.push_back(entry.path());
  }
  if (error) throw Error(error.message());
  if (files.empty()) throw Error("it is a folder with no .mcap file");
  return files;
}

mcap::Survey survey_of(const std::string& path) {
  mcap::Survey survey = mcap::survey(mcap::File::open(path));
  ros::check_format_version(survey);
  for (const std::string& remark : survey.remarks) report(concat(quote(path), ' ', remark));
  for (const auto& [topic, count] : ros::missed_in(survey)) {
    report(
        concat("the recorder of ", quote(path), " missed ", count, " messages of ", quote(topic)));
  }
  return survey;
}

}  // namespace

Bag::Bag(const std::string& path) {
  const std::vector<std::string> files =
      naming_the_file("play", path, [&] { return files_of(path); });
  for (const std::string& file : files) {
    std::error_code ignored;
    if (files.size() > 1 && std::filesystem::file_size(file, ignored) == 0) {
      report(concat(quote(file), " is empty, as when its recorder was killed"));
      continue;
    }
    parts.push_back({file, naming_the_file("play", file, [&] { return survey_of(file); })});
  }
  // Of files that start together, bag_9 comes before bag_10.
  std::ranges::sort(parts, {}, [](const Part& part) {
    return std::tuple(part.survey.start_time, part.path.size(), std::string_view(part.path));
  });
  std::uint64_t end = 0;
  for (Part& part : parts) {
    const mcap::Survey& survey = part.survey;
    if (survey.start_time > survey.end_time) continue;  // It has no message with a time.
    part.delay_ns = end - std::min(end, survey.start_time);
    end = survey.end_time + part.delay_ns;
    duration_ns = end - parts.front().survey.start_time;
    // The files of one bag may overlap by what its recorder's queue held.
    if (part.delay_ns < 1'000'000'000) continue;
    report(concat(quote(part.path), " overlaps an earlier file in time, and is played after it; ",
                  "to play them side by side, start a player for each"));
  }
}

}  // namespace tensorbus::cli
