#include "support/child.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <utility>

namespace tensorbus::testing {

void Line::say(std::int64_t value) const { send(fd_, &value, sizeof value, MSG_NOSIGNAL); }

std::int64_t Line::hear() const {
  pollfd line{fd_, POLLIN, 0};
  std::int64_t value = 0;
  if (poll(&line, 1, 60'000) != 1 || recv(fd_, &value, sizeof value, 0) != sizeof value) {
    throw std::runtime_error("the other process has gone, or hangs");
  }
  return value;
}

Child::Child(const std::function<void(const Line&)>& body) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) throw std::runtime_error("no line");
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  fd_ = ends[pid_ == 0];
  close(ends[pid_ != 0]);
  if (pid_ != 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(*this);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child process: " << error.what();
  }
  std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  kill();
  close(fd_);
}

int Child::wait() {
  int status = -1;
  if (pid_ > 0) waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

bool Child::finish() { return wait() == 0; }

void Child::kill() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);
  wait();
}

void Child::stop() const {
  ::kill(pid_, SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, pid_, &stopped, WSTOPPED | WEXITED | WNOWAIT);
}

void Child::resume() const { ::kill(pid_, SIGCONT); }

}  // namespace tensorbus::testing
