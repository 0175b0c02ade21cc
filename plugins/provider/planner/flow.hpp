#pragma once

#include <list>
#include <vector>

#include "planner/plan.hpp"

namespace tensorbus::provider {

/// Steps in an order in which they can run, and for each buffer those that read and write it.
class Flow {
 public:
  using Position = std::list<Step>::const_iterator;

  Position begin() const { return steps_.begin(); }
  Position end() const { return steps_.end(); }

  /// Each step once. These are copies, so the steps may change meanwhile.
  std::vector<Position> readers(int buffer) const { return users_of(buffer).readers; }
  std::vector<Position> writers(int buffer) const { return users_of(buffer).writers; }
  /// In order. A visitor may erase the step that it visits, and those that it has visited.
  std::vector<Position> positions() const;

  void insert(Position before, Step step);
  void replace(Position at, Step step);
  void erase(Position at);

 private:
  struct Users {
    std::vector<Position> readers, writers;
  };

  Users& users_of(int buffer) const;
  void link(Position at);
  void unlink(Position at);

  std::list<Step> steps_;
  mutable std::vector<Users> users_;
};

}  // namespace tensorbus::provider
