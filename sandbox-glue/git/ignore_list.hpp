// What git in the sandbox ignores, beside what a repository says. It can grow during the run.
#pragma once

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

class IgnoreList {
 public:
  IgnoreList() = default;
  IgnoreList(const IgnoreList&) = delete;
  IgnoreList& operator=(const IgnoreList&) = delete;
  ~IgnoreList() { remove(); }

  // Makes its file in that directory.
  Result<> open(const Path& directory);
  const Path& file() const { return file_; }
  void remove() const;

  Result<> add_lines(std::string_view lines) const;
  // From the top of a checkout.
  Result<> add_path(const Path& relative) const;

 private:
  Path file_;
  UniqueFd writer_;
};

}  // namespace postern::view
