// Verifies the log in the background, and remembers the latest result.
#pragma once

#include <mutex>
#include <thread>

#include "app/audit/verify/verify.hpp"

namespace postern {

class ChainCheck {
 public:
  // Asked each time, since the first session makes the key.
  using KeySource = std::function<Result<AuditPublicKeys>()>;

  ChainCheck(std::vector<std::filesystem::path> directories, KeySource keys)
      : directories_(std::move(directories)), keys_(std::move(keys)) {}

  // Does nothing while a check runs.
  void start();
  bool running() const;
  json::value document() const;

 private:
  Result<Verification> verify();

  std::vector<std::filesystem::path> directories_;
  KeySource keys_;
  mutable std::mutex mutex_;
  bool running_ = false;
  std::uint64_t bytes_done_ = 0;
  std::uint64_t bytes_total_ = 0;
  std::optional<WallTime> checked_;
  Result<Verification> result_;
  std::jthread thread_;
};

}  // namespace postern
