#pragma once

#include <algorithm>

#include <fmt/core.h>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// What the guard has to tell the user: each line once, and no more than fit on a screen.
class Notes {
 public:
  explicit Notes(Path working_directory) : working_directory_(std::move(working_directory)) {}

  void add(const Path& subject, std::string_view text) {
    auto line = fmt::format("{}: {}", shown(subject, working_directory_), text);
    if (lines_.size() > most_lines || is_among(lines_, line)) return;
    if (lines_.size() == most_lines) line = "there is more: look for files named *.postern-blocked";
    lines_.push_back(std::move(line));
  }
  const std::vector<std::string>& lines() const { return lines_; }

 private:
  static constexpr std::size_t most_lines = 20;
  Path working_directory_;
  std::vector<std::string> lines_;
};

}  // namespace postern::view
