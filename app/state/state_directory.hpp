// Where Postern keeps what lasts. docs/reference/state.md describes each file.
#pragma once

#include <chrono>
#include <filesystem>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

class StateDirectory {
 public:
  // Makes it if it is missing. It must be this user's, and ends up closed to everybody else.
  static Result<StateDirectory> open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path audit() const { return path_ / "audit"; }
  std::filesystem::path ca() const { return path_ / "ca"; }
  std::filesystem::path ca_generations() const { return ca() / "rotation.json"; }
  std::filesystem::path control() const { return path_ / "control"; }
  std::filesystem::path sessions() const { return path_ / "sessions"; }
  std::filesystem::path tenants() const { return path_ / "tenants"; }
  std::filesystem::path sealing_key() const { return path_ / "sealing.key"; }
  std::filesystem::path trust() const { return path_ / "trust"; }
  std::filesystem::path saved_answers() const { return path_ / "approvals.json"; }

  // Takes `NAME.lock` for as long as the descriptor lives. The descriptor is empty if another
  // process still has it after `patience`.
  Result<UniqueFd> lock(std::string_view name, std::chrono::milliseconds patience) const;

  // While the descriptor lives, processes that start know that an approver is about to find them.
  Result<UniqueFd> announce_watcher() const;
  bool has_watcher() const;

 private:
  explicit StateDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  Result<UniqueFd> open_lock_file(std::string_view name) const;

  std::filesystem::path path_;
};

}  // namespace postern
