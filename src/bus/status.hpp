#pragma once

// An endpoint's answer to a `StatusRequest`.

#include <sys/types.h>

#include <string>
#include <string_view>

#include "tensorbus/topics.hpp"

namespace tensorbus::detail {

/// As far as /proc tells.
ProcessInfo describe_process(pid_t pid);
/// "process 41 (python)", for an error.
std::string name_of(const ProcessInfo& process);

// These add this process's own pid and name.
std::string write_status(const PublisherInfo& info, std::string_view last_description);
std::string write_status(const SubscriberInfo& info);

// These fill in what the socket's name does not tell. They throw `Malformed`.
void read_status(std::string_view bytes, PublisherInfo& info);
void read_status(std::string_view bytes, SubscriberInfo& info);

}  // namespace tensorbus::detail
