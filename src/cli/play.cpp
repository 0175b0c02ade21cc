#include <memory>

#include "cli/commands.hpp"
#include "cli/file.hpp"
#include "cli/interrupt.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/play_compressed.hpp"
#include "cli/play_pace.hpp"
#include "cli/play_routes.hpp"
#include "ros/mcap/compression.hpp"
#include "ros/mcap/reader.hpp"
#include "tensorbus/ort/backends.hpp"

namespace tensorbus::cli {
namespace {

using detail::concat;
using detail::fail;
using detail::quote;

struct Arguments {
  std::string path;
  std::vector<std::string> topics;
  std::vector<std::string> remaps;
  std::string device = "cpu";
  double rate = 1;
  std::optional<std::uint64_t> wait;
  bool loop = false;
  bool progress = false;
};

/// Publishes a bag's messages, and goes on past those that it cannot read.
class Player {
 public:
  Player(const Bag& bag, const Routes& routes, const Arguments& arguments, Device device)
      : bag_(bag),
        routes_(routes),
        pace_(arguments.rate, bag.duration_ns, arguments.progress),
        stream_(Stream::create(device)) {}

  /// Throws `ClosedError` once a signal has come.
  void play(bool loop) {
    do {
      const std::uint64_t before = played_;
      for (std::size_t part = 0; part < bag_.parts.size(); ++part) play_part(part);
      if (played_ == before) return;
      pace_.rewind();
      is_first_round_ = false;
    } while (loop);
  }

  /// Throws `Error` if something was not played that should have been.
  void conclude() {
    pace_.clear_progress();
    std::string text = concat("played ", played_, " messages");
    if (bad_messages_ > 0) text += concat(", and skipped ", bad_messages_, " that cannot be read");
    if (bad_chunks_ > 0) text += concat("; chunks that are damaged: ", bad_chunks_);
    const auto is_damaged = [](const Bag::Part& part) { return part.survey.damaged; };
    if (bad_messages_ > 0 || bad_chunks_ > 0 || std::ranges::any_of(bag_.parts, is_damaged)) {
      throw Error(text);
    }
    report(text);
  }

 private:
  void play_part(std::size_t index) {
    const Bag::Part& part = bag_.parts[index];
    const Routes::Table& table = routes_.of_part(index);
    const mcap::File file =
        naming_the_file("play", part.path, [&] { return mcap::File::open(part.path); });
    mcap::Reader reader(file, part.survey);
    delay_ns_ = part.delay_ns;
    std::uint64_t last_time = 0;
    while (const std::optional<mcap::Message> message = next(reader, part.path)) {
      if (message->log_time < std::exchange(last_time, message->log_time) && !said_out_of_order_) {
        said_out_of_order_ = true;
        say(quote(part.path), " is too far out of order to be sorted in ",
            detail::format_bytes(mcap::Reader::max_held_bytes), ": some messages come late");
      }
      const auto route = table.find(message->channel);
      if (route == table.end()) {
        skip(concat("channel ", message->channel), *message, "the file does not describe it");
      } else if (route->second) {
        play_message(*route->second, *message);
      }
    }
  }

  std::optional<mcap::Message> next(mcap::Reader& reader, const std::string& path) {
    while (true) {
      if (!sleep_until({})) throw ClosedError("interrupted");
      try {
        return reader.next();
      } catch (const mcap::Damaged& damage) {
        constexpr std::uint64_t most_shown = 20;
        if (is_first_round_ && ++bad_chunks_ <= most_shown) say(quote(path), ": ", damage.what());
      }
    }
  }

  void play_message(const Routes::Route& route, const mcap::Message& message) {
    try {
      const std::optional<mcap::Buffer> unpacked = mcap::decompress_message(message.data);
      publish(route, unpacked ? unpacked->bytes() : message.data, message.log_time);
      ++played_;
    } catch (const ros::DecodeError& cause) {
      skip(quote(route.publisher->topic()), message, cause.what());
    } catch (const mcap::Damaged& cause) {
      skip(quote(route.publisher->topic()), message, cause.what());
    }
  }

  // All decoding is done before the message is due.
  void publish(const Routes::Route& route, ros::Bytes bytes, std::uint64_t log_time) {
    if (route.form.type == ros::Type::compressed_image) {
      const ros::CompressedImage compressed = ros::read_compressed_image(bytes);
      const NamedTensor image = decompress(compressed);
      await(log_time);
      try {
        route.publisher->send({&image, 1}, {stream_, compressed.stamp_ns, compressed.frame_id});
      } catch (const ArgumentError& error) {
        throw ros::DecodeError(error.what());  // The bus refuses its frame_id.
      }
    } else {
      ros::Decoded decoded = route.form.restore(bytes);
      if (!decoded.stamp_ns) decoded.stamp_ns = static_cast<std::int64_t>(log_time);
      await(log_time);
      decoded.publish(*route.publisher, {}, stream_);
    }
    stream_.synchronize();
  }

  void await(std::uint64_t log_time) {
    if (!pace_.await(log_time + delay_ns_)) throw ClosedError("interrupted");
  }

  void skip(const std::string& source, const mcap::Message& message, std::string_view cause) {
    if (!is_first_round_) return;
    ++bad_messages_;
    if (!bad_sources_.insert(source).second) return;
    say("skipping the message of ", source, " logged at ", message.log_time, " ns: ", cause,
        ". Any more are only counted");
  }

  void say(const auto&... parts) {
    pace_.clear_progress();
    report(concat(parts...));
  }

  const Bag& bag_;
  const Routes& routes_;
  Pace pace_;
  const Stream stream_;
  std::uint64_t delay_ns_ = 0;  // Of the part that is played.
  bool is_first_round_ = true;
  bool said_out_of_order_ = false;
  std::uint64_t played_ = 0;
  std::uint64_t bad_messages_ = 0;
  std::uint64_t bad_chunks_ = 0;
  std::set<std::string> bad_sources_;
};

void play(const Arguments& arguments) {
  if (!(arguments.rate > 0)) {
    fail<ArgumentError>("--rate: expected a factor above 0, or inf, but got ", arguments.rate);
  }
  const Device device = ort::select_device(arguments.device);
  const Bag bag(arguments.path);
  Routes routes(bag, {arguments.topics, arguments.remaps, device});
  const auto has_channels = [](const Bag::Part& part) { return !part.survey.channels.empty(); };
  if (routes.empty() && std::ranges::any_of(bag.parts, has_channels)) {
    fail<Error>("cannot play ", quote(arguments.path), ": all its topics are skipped");
  }

  Player player(bag, routes, arguments, device);
  const OnInterrupt interrupt([&routes] { routes.close(); });
  try {
    if (routes.empty() || routes.wait_for_subscribers(arguments.wait.value_or(0))) {
      player.play(arguments.loop);
    }
  } catch (const ClosedError&) {  // NOLINT(bugprone-empty-catch): Ctrl-C gets the summary too.
  }
  player.conclude();
}

}  // namespace

void add_play(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("play", "Publish a recording, or a bag of ROS 2");
  command.add_option("file", arguments->path, "An MCAP file, or a bag's folder")
      ->type_name("FILE.mcap")
      ->required();
  command.add_option("--rate", arguments->rate, "2 is twice as fast; inf is as fast as possible")
      ->type_name("X");
  command.add_flag("--loop", arguments->loop, "Start again at the end");
  add_wait(command, arguments->wait);
  command.add_option("--topic", arguments->topics, "Play only this topic; may be repeated")
      ->type_name("TOPIC")
      ->allow_extra_args(false);
  command.add_option("--remap", arguments->remaps, "Rename a topic; may be repeated")
      ->type_name("OLD=NEW")
      ->allow_extra_args(false);
  command.add_option("--device", arguments->device, "Where the messages lie; by default the CPU")
      ->type_name("DEVICE");
  command.add_flag("--progress", arguments->progress, "Show progress, even if not on a terminal");
  command.callback([arguments] { play(*arguments); });
}

}  // namespace tensorbus::cli
