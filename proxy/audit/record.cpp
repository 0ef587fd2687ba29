#include "proxy/audit/record.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern {
namespace {

constexpr auto bytes_without_escape = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = ' '; c < 0x7f; ++c) table[c] = c != '"' && c != '\\';
  return table;
}();

// Nearly all text is, and then needs no serialiser.
bool is_plain(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return bytes_without_escape[c]; });
}

// A busy loop makes many records in one millisecond.
const std::string& time_as_text(WallTime time) {
  thread_local std::pair<WallTime, std::string> latest(time, format_time(time));
  if (latest.first != time) latest = {time, format_time(time)};
  return latest.second;
}

}  // namespace

Record::Record(std::string_view event, WallTime time) {
  members_.reserve(384);
  append_all(members_, {R"(,"time":")", time_as_text(time), R"(")"});
  text("event", event);
}

void Record::start_member(std::string_view key) {
  if (is_plain(key)) return append_all(members_, {R"(,")", key, R"(":)"});
  append_all(members_, {",", write_json_for_log(key), ":"});
}

Record& Record::text(std::string_view key, std::string_view value) {
  if (value.empty()) return *this;
  if (is_plain(key) && is_plain(value)) {
    append_all(members_, {R"(,")", key, R"(":")", value, R"(")"});
  } else {
    start_member(key);
    members_ += write_json_for_log(value);
  }
  return *this;
}

Record& Record::number(std::string_view key, std::uint64_t value) {
  start_member(key);
  members_ += std::to_string(value);
  return *this;
}

Record& Record::flag(std::string_view key, bool value) {
  start_member(key);
  members_ += value ? "true" : "false";
  return *this;
}

Record& Record::object(std::string_view key, const std::map<std::string, std::string>& members) {
  start_member(key);
  members_ += '{';
  for (const auto& [name, value] : members) {
    if (members_.back() != '{') members_ += ',';
    append_all(members_, {write_json_for_log(name), ":", write_json_for_log(value)});
  }
  members_ += '}';
  return *this;
}

}  // namespace postern
