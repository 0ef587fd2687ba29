#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern::view {

// A process that cleans up the workspace or the terminal if this one is killed. Destroying this
// dismisses it.
class Janitor {
 public:
  static Result<std::unique_ptr<Janitor>> start(const std::function<void()>& finish,
                                                std::vector<int> needed);
  Janitor(pid_t pid, UniqueFd lifeline) : pid_(pid), lifeline_(std::move(lifeline)) {}
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor();

 private:
  pid_t pid_;
  UniqueFd lifeline_;
};

}  // namespace postern::view
