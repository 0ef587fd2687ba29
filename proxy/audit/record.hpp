#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "proxy/core/time.hpp"

namespace postern {

inline constexpr int audit_format_version = 1;

// One event of the audit log, stamped with the time at which it was made. The writer adds the
// fields that place it in its stream.
class Record {
 public:
  explicit Record(std::string_view event, WallTime time = wall_now());

  // Any bytes may be given: what is not UTF-8 is written as U+FFFD. Empty text is left out.
  Record& text(std::string_view key, std::string_view value);
  Record& number(std::string_view key, std::uint64_t value);
  Record& flag(std::string_view key, bool value);
  Record& object(std::string_view key, const std::map<std::string, std::string>& members);

  // Each member with a comma before it.
  const std::string& members() const { return members_; }

 private:
  void start_member(std::string_view key);
  std::string members_;
};

}  // namespace postern
