// A line of the audit log, read without copying it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/time.hpp"

namespace postern {

// It points into the line that it was given. Any text may be the sandbox's or a forger's: pass it
// through `printable` on its way to a terminal.
class RecordView {
 public:
  struct Member {
    std::string_view key;
    std::string_view json;  // the value as it is written
  };

  // False unless the line is a JSON object with a `time` and an `event`.
  bool parse(std::string_view line);

  std::string_view line() const { return line_; }
  const std::vector<Member>& members() const { return members_; }
  WallTime time() const { return time_; }
  std::string_view event() const { return event_; }
  // A `request` or a `tunnel`.
  bool is_decision() const { return event_ == "request" || event_ == "tunnel"; }

  // A member that is absent or of another type reads as empty, 0 or false.
  bool has(std::string_view key) const { return !json(key).empty(); }
  std::string_view json(std::string_view key) const;
  std::string text(std::string_view key) const { return text_of_json(json(key)); }
  std::uint64_t number(std::string_view key) const;
  bool flag(std::string_view key) const { return json(key) == "true"; }
  std::map<std::string, std::string> object(std::string_view key) const;

  static std::string text_of_json(std::string_view json);

 private:
  std::string_view line_;
  std::vector<Member> members_;
  WallTime time_;
  std::string_view event_;
};

// `2026-03-01`, `2026-03-01T10:00` or `2026-03-01T10:00:00.123`, then `Z`, `+01:00` or nothing,
// which also means UTC.
std::optional<WallTime> parse_audit_time(std::string_view text);

}  // namespace postern
