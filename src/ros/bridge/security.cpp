#include "ros/bridge/security.hpp"

#include <unistd.h>

#include <array>
#include <cstring>

#include "ros/bridge/network.hpp"
#include "tensor/text.hpp"

namespace tensorbus::bridge {
namespace {

using detail::fail;
using detail::quote;

struct File {
  const char* property;
  const char* name;
};
constexpr std::array files{File{"dds.sec.auth.identity_ca", "identity_ca.cert.pem"},
                           File{"dds.sec.auth.identity_certificate", "cert.pem"},
                           File{"dds.sec.auth.private_key", "key.pem"},
                           File{"dds.sec.access.permissions_ca", "permissions_ca.cert.pem"},
                           File{"dds.sec.access.governance", "governance.p7s"},
                           File{"dds.sec.access.permissions", "permissions.p7s"}};
constexpr File revocations{"org.eclipse.cyclonedds.sec.auth.crl", "crl.pem"};

struct Plugin {
  const char* role;
  const char* library;
  const char* function;
};
constexpr std::array plugins{Plugin{"auth", "dds_security_auth", "authentication"},
                             Plugin{"access", "dds_security_ac", "access_control"},
                             Plugin{"crypto", "dds_security_crypto", "crypto"}};

}  // namespace

Security::Security() {
  if (const std::string name = variable("ROS_SECURITY_ENCLAVE_OVERRIDE"); !name.empty()) {
    enclave_ = name;
  }
  const std::string enable = variable("ROS_SECURITY_ENABLE");
  if (enable.empty() || enable == "false") return;
  // ROS 2 would take "True" or "1" for no, and send in the clear.
  if (enable != "true") {
    fail<ArgumentError>("ROS_SECURITY_ENABLE must be true or false, not ", quote(enable));
  }
  const std::string keystore = variable("ROS_SECURITY_KEYSTORE");
  if (keystore.empty()) {
    throw ArgumentError("ROS_SECURITY_ENABLE is true, but ROS_SECURITY_KEYSTORE is not set");
  }
  folder_ = std::filesystem::absolute(keystore + "/enclaves/" + enclave_).lexically_normal();
  for (const File& file : files) {
    if (access((folder_ / file.name).c_str(), R_OK) == 0) continue;
    fail<ArgumentError>("ROS_SECURITY_ENABLE is true, but ", quote((folder_ / file.name).string()),
                        " cannot be read: ", std::strerror(errno));
  }
}

void Security::apply_to(dds_qos_t* participant) const {
  if (!is_on()) return;
  const auto set = [participant](const std::string& name, const std::string& value) {
    dds_qset_prop(participant, name.c_str(), value.c_str());
  };
  const auto add = [&](const File& file) {
    set(file.property, "file:" + (folder_ / file.name).string());
  };
  for (const File& file : files) add(file);
  if (std::filesystem::exists(folder_ / revocations.name)) add(revocations);
  for (const Plugin& plugin : plugins) {
    const std::string prefix = detail::concat("dds.sec.", plugin.role, ".library.");
    set(prefix + "path", plugin.library);
    set(prefix + "init", std::string("init_") + plugin.function);
    set(prefix + "finalize", std::string("finalize_") + plugin.function);
  }
}

}  // namespace tensorbus::bridge
