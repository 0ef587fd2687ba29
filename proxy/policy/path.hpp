// Matches a request's path against patterns, under each way that an origin might read it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/result.hpp"

namespace postern {

// Origins differ in whether they decode `%2f` (once or more), take `\` for `/`, drop `;parameters`,
// merge `//` and `/./`, and stop at `#`, `?` or NUL. The readings are the results of those steps in
// every order.
class PathReadings {
 public:
  // `path` must outlive this.
  explicit PathReadings(std::string_view path);

  // No pattern can be said to match it or not: some reading has a `..` segment, which clients
  // resolve before sending, or it has an illegal encoding or too many readings.
  bool is_unreadable() const { return unreadable_; }

  // As an allow rule needs: each reading matches one of the patterns.
  bool always_matches(std::span<const std::string> patterns) const;
  // As an ask or a deny needs: some reading matches, in any letter case, with or without a
  // trailing slash.
  bool could_match(std::span<const std::string> patterns) const;
  // Some reading matches exactly.
  bool sometimes_matches(std::span<const std::string> patterns) const;

 private:
  std::size_t count() const { return readings_.empty() ? 1 : readings_.size(); }
  std::string_view at(std::size_t index) const;
  bool reading_matches(std::size_t index, std::span<const std::string> patterns) const;

  std::string_view path_;
  std::vector<std::string> readings_;  // the literal one first; empty if `path_` is the only one
  std::vector<std::optional<std::string>> packages_;  // what npm's registries make of each
  mutable std::vector<std::string> lowered_;          // made when first needed, for all rules
  bool unreadable_ = false;
};

enum class LetterCase { exact, any };

// `*` stays within a segment, and `**` crosses them. Nothing is decoded.
bool glob_matches(std::string_view pattern, std::string_view text, LetterCase letters);

// The pattern for this path alone, in printable ASCII.
std::string exact_path_pattern(std::string_view path);

// Refuses a pattern that could never match, and says what to write.
Result<> check_path_pattern(std::string_view pattern);

}  // namespace postern
