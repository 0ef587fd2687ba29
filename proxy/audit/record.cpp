#include "proxy/audit/record.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/append.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/time.hpp"
#include "proxy/core/utf8.hpp"

namespace postern {
namespace {

constexpr auto bytes_without_escape = [] {
  std::array<bool, 256> table{};
  for (std::size_t c = ' '; c < 0x7f; ++c) table[c] = c != '"' && c != '\\';
  return table;
}();

bool needs_no_escape(char c) {
  return bytes_without_escape[static_cast<unsigned char>(c)];
}

bool is_plain(std::string_view text) {
  return std::ranges::all_of(text, needs_no_escape);
}

// A busy loop makes many records in one millisecond.
const std::string& time_as_text(WallTime time) {
  thread_local std::pair<WallTime, std::string> latest(time, format_time(time));
  if (latest.first != time) latest = {time, format_time(time)};
  return latest.second;
}

void append_json_string(std::string_view text, std::string& out) {
  out += '"';
  while (true) {
    const auto plain =
        static_cast<std::size_t>(std::ranges::find_if_not(text, needs_no_escape) - text.begin());
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    auto rest = text;
    const auto character = take_code_point(rest);
    const auto taken = text.substr(0, character ? text.size() - rest.size() : 1);
    if (!character) {
      out += "\\ufffd";
    } else if (*character < 0xa0) {
      const char low = static_cast<char>(*character);
      out += low == '"' || low == '\\' ? std::string{'\\', low} : "\\u00" + to_hex({&low, 1});
    } else {
      out += taken;
    }
    text.remove_prefix(taken.size());
  }
  out += '"';
}

}  // namespace

Record::Record(std::string_view event, WallTime time) {
  members_.reserve(384);
  append_all(members_, {R"(,"time":")", time_as_text(time), R"(")"});
  text("event", event);
}

void Record::start_member(std::string_view key) {
  if (is_plain(key)) return append_all(members_, {R"(,")", key, R"(":)"});
  members_ += ',';
  append_json_string(key, members_);
  members_ += ':';
}

Record& Record::text(std::string_view key, std::string_view value) {
  if (value.empty()) return *this;
  if (is_plain(key) && is_plain(value)) {
    append_all(members_, {R"(,")", key, R"(":")", value, R"(")"});
  } else {
    start_member(key);
    append_json_string(value, members_);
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
    append_json_string(name, members_);
    members_ += ':';
    append_json_string(value, members_);
  }
  members_ += '}';
  return *this;
}

}  // namespace postern
