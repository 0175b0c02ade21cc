#include <chrono>
#include <cmath>
#include <filesystem>
#include <memory>

#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "cli/reminder.hpp"
#include "cli/tensor_file.hpp"
#include "tensor/text.hpp"
#include "tensorbus/error.hpp"
#include "tensorbus/ort/backends.hpp"
#include "tensorbus/publisher.hpp"

namespace tensorbus::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Arguments {
  std::string topic;
  std::vector<std::string> files;
  std::string device = "cpu";
  std::string dtype;
  std::string frame_id;
  std::optional<double> rate;
  std::optional<std::uint64_t> wait;
  bool loop = false;
};

/// A file that has been checked. It is read each time that it is sent, so that memory does not
/// grow with the number of files; only a pipe, which can be read once, is kept.
class Source {
 public:
  Source(std::string path, std::optional<DType> dtype) : path_(std::move(path)), dtype_(dtype) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path_, ignored)) {
      check_tensor_file(path_, dtype_);
    } else {
      kept_ = load_tensor_file(path_, dtype_);
    }
  }

  Tensor read() const { return kept_ ? *kept_ : load_tensor_file(path_, dtype_); }

 private:
  std::string path_;
  std::optional<DType> dtype_;
  std::optional<Tensor> kept_;
};

Clock::duration period_of(std::optional<double> rate) {
  if (!rate) return {};
  if (std::isnan(*rate) || *rate < 1e-6 || *rate > 1e9) {
    detail::fail<ArgumentError>("--rate: expected messages a second, above 0, but got ", *rate);
  }
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(1 / *rate));
}

void pub(const Arguments& arguments) {
  // `pub *.jpg` would take the first picture for the topic.
  refuse_file_as_topic(arguments.topic, "Name a topic first: tensorbus pub TOPIC FILE...");
  const Clock::duration period = period_of(arguments.rate);
  const Device device = ort::select_device(arguments.device);
  std::optional<DType> dtype;
  if (!arguments.dtype.empty()) dtype = DType::from_name(arguments.dtype);
  std::vector<Source> sources;
  for (const std::string& path : arguments.files) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    for (const std::string& file : is_folder ? tensor_files_in(path) : std::vector{path}) {
      sources.emplace_back(file, dtype);
    }
  }

  const Stream stream = Stream::create(device);
  Publisher publisher(arguments.topic, {.device = device});
  const OnInterrupt interrupt([&publisher] { publisher.close(); });
  if (arguments.wait) {
    const Reminder reminder = remind_of_wait(*arguments.wait, publisher.topic());
    publisher.wait_for_subscribers(*arguments.wait);
  }

  bool was_heard = false;
  Clock::time_point due = Clock::now();
  do {
    for (const Source& source : sources) {
      const Tensor tensor = source.read();
      if (!sleep_until(due)) return;
      was_heard = was_heard || publisher.subscriber_count() > 0;
      publisher.send(tensor, {.stream = stream, .frame_id = arguments.frame_id});
      stream.synchronize();
      // After a stall, the missed turns are not made up for in a burst.
      due = std::max(due + period, Clock::now());
    }
  } while (arguments.loop);
  if (!was_heard && !arguments.wait) {
    report(detail::concat(detail::quote(publisher.topic()),
                          " had no subscriber; --wait 1 waits for one"));
  }
}

}  // namespace

void add_pub(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("pub", "Publish files, one message each");
  command.add_option("topic", arguments->topic)->type_name("TOPIC")->required();
  command.add_option("files", arguments->files, "JPEG, PNG or .npy files, or folders of them")
      ->type_name("FILE")
      ->required();
  command
      .add_option_function<double>(
          "--rate", [&rate = arguments->rate](double value) { rate = value; },
          "Messages a second; by default as fast as possible")
      ->type_name("HZ");
  command.add_flag("--loop", arguments->loop, "Start again after the last file");
  add_wait(command, arguments->wait);
  command.add_option("--device", arguments->device, "Where the messages lie; by default the CPU")
      ->type_name("DEVICE");
  command.add_option("--frame-id", arguments->frame_id, "The messages' frame")->type_name("TEXT");
  command
      .add_option("--dtype", arguments->dtype,
                  "What files hold that NumPy saved as raw bytes, such as bfloat16")
      ->type_name("NAME");
  command.callback([arguments] { pub(*arguments); });
}

}  // namespace tensorbus::cli
