#include "proxy/policy/path.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/glob.hpp"

namespace postern {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t max_path_readings = 48;
constexpr std::size_t max_path_reading_bytes = std::size_t{256} << 10U;
// Bytes whose escaped and bare forms can mean different things.
constexpr auto structural_bytes = "/\\%;?#*\0"sv;

bool has_one_reading(std::string_view text) {
  char previous = 0;
  for (const char c : text) {
    if (c == '%' || c == '\\' || c == ';' || c == '?' || c == '#' || c == '\0') return false;
    if (previous == '/' && (c == '/' || c == '.')) return false;
    previous = c;
  }
  return true;
}

void append_escape(std::string& text, char byte) {
  text += '%';
  text += to_hex({&byte, 1});
}

// One spelling for equal paths: only structural bytes stay escaped, with lower-case digits.
std::string normal_spelling(std::string_view text) {
  std::string normal;
  normal.reserve(text.size());
  for (std::size_t index = 0; index < text.size(); ++index) {
    const auto escaped = escape_at(text, index);
    const char byte = escaped.value_or(text[index]);
    if (byte == '%' || (escaped && structural_bytes.contains(byte))) {
      append_escape(normal, byte);
    } else {
      normal += byte;
    }
    if (escaped) index += 2;
  }
  return normal;
}

// A path's own `*` and NUL are always escaped, which is how a pattern names them.
std::string with_stars_and_nuls_escaped(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (c == '*' || c == '\0') {
      append_escape(escaped, c);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string decoded_again(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    auto escaped = escape_at(text, index);
    if (escaped == '*') escaped.reset();
    decoded += escaped.value_or(text[index]);
    if (escaped) index += 2;
  }
  return normal_spelling(decoded);
}

std::string with_backslashes_as_slashes(std::string_view text) {
  std::string changed(text);
  std::ranges::replace(changed, '\\', '/');
  return changed;
}

std::string without_path_parameters(std::string_view text) {
  std::string kept;
  bool in_parameters = false;
  for (const char c : text) {
    in_parameters = c == ';' || (in_parameters && c != '/');
    if (!in_parameters) kept += c;
  }
  return kept;
}

std::string without_idle_segments(std::string_view text) {
  std::string kept;
  for (const char c : text) {
    if (c == '/' && kept.ends_with("/.")) kept.pop_back();
    if (c != '/' || !kept.ends_with('/')) kept += c;
  }
  if (kept.ends_with("/.")) kept.pop_back();
  return kept;
}

std::string cut_at_terminator(std::string_view text) {
  return std::string(text.substr(0, text.find_first_of("?#\0"sv)));
}

// Gives false if there are too many.
bool add_other_readings(std::vector<std::string>& readings) {
  constexpr std::array steps{decoded_again, with_backslashes_as_slashes, without_path_parameters,
                             without_idle_segments, cut_at_terminator};
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < readings.size(); ++index) {
    for (const auto step : steps) {
      auto reading = step(readings[index]);
      if (is_among(readings, reading)) continue;
      bytes += reading.size();
      if (readings.size() == max_path_readings || bytes > max_path_reading_bytes) return false;
      readings.push_back(std::move(reading));
    }
  }
  return true;
}

// Windows drops the blanks after a name, so `.. ` climbs too.
bool climbs(std::string_view reading) {
  for (auto at = reading.find("/.."); at != std::string_view::npos;
       at = reading.find("/..", at + 1)) {
    auto end = at + 3;
    while (end < reading.size() && static_cast<unsigned char>(reading[end]) <= ' ') ++end;
    if (end == reading.size() || reading[end] == '/') return true;
  }
  return false;
}

// Overlong UTF-8 and `%u00XX` are ASCII to some origins.
bool hides_ascii(std::string_view reading) {
  return reading.find_first_of("\xc0\xc1") != std::string_view::npos ||
         reading.contains("\xe0\x80") || reading.contains("\xe0\x81") ||
         reading.contains("%25u00") || reading.contains("%25U00");
}

enum class PatternReadings { literal, all };

template <class Test>
bool any_pattern(std::span<const std::string> patterns, PatternReadings which, const Test& test) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    if (has_one_reading(pattern)) return test(pattern);
    std::vector<std::string> readings{normal_spelling(pattern)};
    if (which == PatternReadings::all) add_other_readings(readings);
    return std::ranges::any_of(readings, test);
  });
}

// npm asks for the package `@scope/name` as `/@scope%2fname`, and registries take both for one.
std::optional<std::string> with_npm_scope_split(std::string_view reading) {
  const auto scope = reading.find("/@");
  if (scope == std::string_view::npos) return std::nullopt;
  const auto end = reading.find_first_of("/%", scope + 1);
  if (end == std::string_view::npos || !reading.substr(end).starts_with("%2f")) return std::nullopt;
  return std::string(reading).replace(end, 3, "/");
}

}  // namespace

PathReadings::PathReadings(std::string_view path) : path_(path) {
  if (!has_one_reading(path) || path.contains('*')) {
    readings_.push_back(normal_spelling(with_stars_and_nuls_escaped(path)));
    unreadable_ = !add_other_readings(readings_);
    for (const auto& reading : readings_) packages_.push_back(with_npm_scope_split(reading));
  }
  for (std::size_t index = 0; index < count() && !unreadable_; ++index) {
    unreadable_ = !at(index).starts_with('/') || climbs(at(index)) || hides_ascii(at(index));
  }
}

std::string_view PathReadings::at(std::size_t index) const {
  return readings_.empty() ? path_ : std::string_view(readings_[index]);
}

// The path as it stands must match a pattern as it stands. What an origin makes of the path may
// match what it would make of the pattern, so that `/a%2fb` can be allowed.
bool PathReadings::reading_matches(std::size_t index, std::span<const std::string> patterns) const {
  const auto which = index == 0 ? PatternReadings::literal : PatternReadings::all;
  const bool has_package = index < packages_.size() && packages_[index];
  return any_pattern(patterns, which, [&](std::string_view pattern) {
    return glob_matches(pattern, at(index)) ||
           (has_package && glob_matches(pattern, packages_[index].value()));
  });
}

bool PathReadings::always_matches(std::span<const std::string> patterns) const {
  if (unreadable_) return false;
  for (std::size_t index = 0; index < count(); ++index) {
    if (!reading_matches(index, patterns)) return false;
  }
  return true;
}

bool PathReadings::sometimes_matches(std::span<const std::string> patterns) const {
  for (std::size_t index = 0; index < count(); ++index) {
    if (reading_matches(index, patterns)) return true;
  }
  return false;
}

bool PathReadings::could_match(std::span<const std::string> patterns) const {
  for (auto index = lowered_.size(); index < count(); ++index)
    lowered_.push_back(to_lower(at(index)));
  return any_pattern(patterns, PatternReadings::all, [this](std::string_view written) {
    const std::string pattern = to_lower(written);
    // With a slash added, a path would match if the pattern's last segment can be empty.
    const auto last = pattern.find_last_not_of('*');
    const bool may_end_bare = last != std::string::npos && pattern[last] == '/';
    return std::ranges::any_of(lowered_, [&](std::string_view reading) {
      if (glob_matches(pattern, reading)) return true;
      if (reading.ends_with('/'))
        return glob_matches(pattern, reading.substr(0, reading.size() - 1));
      return may_end_bare && glob_matches(std::string_view(pattern).substr(0, last), reading);
    });
  });
}

bool glob_matches(std::string_view pattern, std::string_view text, LetterCase letters) {
  return letters == LetterCase::exact ? glob_matches(pattern, text)
                                      : glob_matches(to_lower(pattern), to_lower(text));
}

std::string exact_path_pattern(std::string_view path) {
  std::string pattern;
  for (const char c : normal_spelling(with_stars_and_nuls_escaped(path))) {
    if (c <= ' ' || c > '~' || c == '\'' || c == '"' || c == ',') {
      append_escape(pattern, c);
    } else {
      pattern += c;
    }
  }
  return pattern;
}

Result<> check_path_pattern(std::string_view pattern) {
  const auto shown = printable(pattern, 200);
  if (const auto scheme = pattern.find("://"); !pattern.starts_with('/')) {
    if (scheme == std::string_view::npos) {
      return fail("the path '{}' does not start with a slash; write /{}", shown, shown);
    }
    const auto path = pattern.find('/', scheme + 3);
    return fail("'{}' is a URL; write only its path, {}", shown,
                path == std::string_view::npos ? "/**" : printable(pattern.substr(path), 200));
  }
  if (const auto query = pattern.find('?'); query != std::string_view::npos) {
    return fail("the path '{}' has a query, and queries are not matched; write {}", shown,
                printable(pattern.substr(0, query), 200));
  }
  if (std::ranges::any_of(pattern, [](unsigned char c) { return c <= ' ' || c == 0x7f; })) {
    return fail(
        "the path '{}' has a blank or a control character; write a space as %20, and "
        "several paths as [/a, /b]",
        shown);
  }
  if (pattern.contains(",/")) {
    return fail("'{}' looks like several paths; write [/a, /b], or a comma as %2c", shown);
  }
  if (PathReadings(pattern).is_unreadable()) {
    return fail(
        "the path '{}' has a `..` segment or an ambiguous encoding, so it would never "
        "match; write the path that it leads to",
        shown);
  }
  return {};
}

}  // namespace postern
