#include "ort/sync_stream.hpp"

namespace tensorbus::provider {
namespace {

class Notification : public OrtSyncNotificationImpl {
 public:
  Notification(const Api& api, Device& device, Stream stream)
      : OrtSyncNotificationImpl{ORT_API_VERSION},
        api_(api),
        stream_(stream),
        event_(device.create_event()) {
    Release = [](OrtSyncNotificationImpl* base) noexcept { delete &self(base); };
    Activate = [](OrtSyncNotificationImpl* base) noexcept {
      return self(base).api_.guard([&] { self(base).event_->record(self(base).stream_); });
    };
    WaitOnDevice = [](OrtSyncNotificationImpl* base, OrtSyncStream* consumer) noexcept {
      // A node on the CPU has no stream, and is sent here all the same.
      if (consumer == nullptr) return base->WaitOnHost(base);
      const Api& ort = self(base).api_;
      return ort.guard([&] { self(base).event_->delay(ort->SyncStream_GetHandle(consumer)); });
    };
    WaitOnHost = [](OrtSyncNotificationImpl* base) noexcept {
      return self(base).api_.guard([&] { self(base).event_->wait(); });
    };
  }

 private:
  static Notification& self(OrtSyncNotificationImpl* base) {
    return *static_cast<Notification*>(base);
  }

  const Api& api_;
  Stream stream_;
  std::unique_ptr<Event> event_;
};

class SyncStream : public OrtSyncStreamImpl {
 public:
  SyncStream(const Api& api, Device& device, std::optional<Stream> borrowed)
      : OrtSyncStreamImpl{ORT_API_VERSION},
        api_(api),
        device_(device),
        owned_(borrowed ? nullptr : device.create_stream()),
        stream_(borrowed.value_or(owned_.get())) {
    Release = [](OrtSyncStreamImpl* base) noexcept { delete &self(base); };
    GetHandle = [](OrtSyncStreamImpl* base) noexcept { return self(base).stream_; };
    CreateNotification = [](OrtSyncStreamImpl* base, OrtSyncNotificationImpl** result) noexcept {
      SyncStream& stream = self(base);
      return stream.api_.guard([&] { *result = stream.notification(); });
    };
    Flush = [](OrtSyncStreamImpl* base) noexcept {
      return self(base).api_.guard([&] { self(base).flush(); });
    };
    OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept -> OrtStatus* { return nullptr; };
  }

 private:
  static SyncStream& self(OrtSyncStreamImpl* base) { return *static_cast<SyncStream*>(base); }

  Notification* notification() { return new Notification(api_, device_, stream_); }

  // Nothing runs while the application captures, and a wait would break its capture.
  void flush() {
    if (device_.capture_id(stream_) == 0) device_.wait_for(stream_);
  }

  const Api& api_;
  Device& device_;
  std::shared_ptr<void> owned_;
  Stream stream_;
};

}  // namespace

OrtSyncStreamImpl* create_sync_stream(const Api& api, Device& device,
                                      std::optional<Stream> borrowed) {
  return new SyncStream(api, device, borrowed);
}

}  // namespace tensorbus::provider
