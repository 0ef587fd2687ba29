// The pods whose session was ended while they lived, by `session end` or `on_evasion`. They get no
// other, even after a restart.
#pragma once

#include <filesystem>
#include <functional>
#include <set>

#include "proxy/core/result.hpp"

namespace postern {

class EndedPods {
 public:
  static Result<EndedPods> load(std::filesystem::path file);

  bool contains(const std::string& uid) const { return uids_.contains(uid); }
  // After a failure it still holds in this process.
  Result<> add(const std::string& uid);
  // Reaches the file with the next `add`.
  void forget_if(const std::function<bool(const std::string&)>& is_gone) {
    std::erase_if(uids_, is_gone);
  }

 private:
  explicit EndedPods(std::filesystem::path file) : file_(std::move(file)) {}

  std::filesystem::path file_;
  std::set<std::string> uids_;
};

}  // namespace postern
