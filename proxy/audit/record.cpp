#include "proxy/audit/record.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/core/time.hpp"
#include "proxy/core/utf8.hpp"

namespace postern {
namespace {

bool needs_no_escape(char c) {
  return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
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
  text("time", format_time(time)).text("event", event);
}

void Record::start_member(std::string_view key) {
  members_ += ',';
  append_json_string(key, members_);
  members_ += ':';
}

Record& Record::text(std::string_view key, std::string_view value) {
  if (value.empty()) return *this;
  start_member(key);
  append_json_string(value, members_);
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
