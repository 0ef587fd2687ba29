#include "app/authoring/settings_text.hpp"

#include <algorithm>

#include <boost/json/stream_parser.hpp>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// `before` is what the parser took, and `rest` what it did not.
std::string cause_of_json_fault(std::string_view before, std::string_view rest,
                                const json::error_code& error) {
  const auto line = before.substr(before.rfind('\n') + 1);
  const auto quotes =
      std::ranges::count(replace_all(replace_all(line, "\\\\", ""), "\\\"", ""), '"');
  const bool in_string = quotes % 2 == 1;
  before = trim(before);
  if (before.empty() && rest.empty()) return "it is empty";
  if (rest.empty()) return "it ends before each bracket and quote is closed";
  if (in_string && (rest.starts_with('\n') || rest.starts_with('\r'))) {
    return "a string has no closing quote";
  }
  if (in_string) return "a string has a backslash, a control character or a byte that is not valid";
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#')) {
    return "JSON has no comments; remove it";
  }
  if (rest.starts_with("```")) return "it has a fence of Markdown; remove that line";
  if (before.ends_with(',') && (rest.starts_with(']') || rest.starts_with('}'))) {
    return fmt::format("a comma stands before `{}`; remove it", rest.front());
  }
  if (rest.starts_with('\'') || rest.starts_with("\u201c") || rest.starts_with("\u2018")) {
    return "JSON takes only straight double quotes";
  }
  const auto shown = printable(rest.substr(0, rest.find_first_of("\r\n")), 30);
  if (error == json::error::extra_data) return fmt::format("'{}' follows its end", shown);
  const bool after_value = !before.empty() && !std::string_view("{[,:").contains(before.back());
  if (after_value && (rest.starts_with('"') || rest.starts_with('{') || rest.starts_with('['))) {
    return fmt::format("a comma or a colon is missing before '{}'", shown);
  }
  if (!after_value && is_alnum(rest.front())) return fmt::format("'{}' lacks its quotes", shown);
  return fmt::format("{} at '{}'", error.message(), shown);
}

}  // namespace

Result<json::value> parse_settings_json(std::string_view text) {
  text = without_byte_order_mark(text);
  json::stream_parser parser;
  json::error_code error;
  const auto taken = std::min(parser.write(text.data(), text.size(), error), text.size());
  if (!error) parser.finish(error);
  if (!error) return parser.release();
  const auto before = text.substr(0, taken);
  const auto rest = text.substr(taken);
  // The comma is the mistake, and it is usually on the line before the bracket.
  const bool after_comma =
      trim(before).ends_with(',') && (rest.starts_with(']') || rest.starts_with('}'));
  const auto counted = after_comma ? before.substr(0, before.rfind(',')) : before;
  return fail("line {}: not valid JSON: {}", std::ranges::count(counted, '\n') + 1,
              cause_of_json_fault(before, rest, error));
}

}  // namespace postern
