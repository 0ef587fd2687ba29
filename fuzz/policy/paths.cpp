// The input is a pattern, a line end and a path.
#include "proxy/policy/path.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  const auto end = input.find('\n');
  if (end == std::string_view::npos) return;
  const std::vector<std::string> patterns{std::string(input.substr(0, end))};
  const auto path = input.substr(end + 1);
  const PathReadings readings(path);

  if (check_path_pattern(patterns.front()) && readings.always_matches(patterns)) {
    ensure(readings.sometimes_matches(patterns), "what always matches sometimes matches");
    ensure(readings.could_match(patterns), "a deny catches what the same allow lets through");
    ensure(!path.contains("/../"), "no allow covers a dot-dot segment");
  }
  if (readings.is_unreadable()) return;
  const std::vector<std::string> exact{exact_path_pattern(path)};
  ensure(!exact.front().contains('*'), "a path's own pattern has no wildcard");
  ensure(readings.always_matches(exact), "a path matches its own pattern");
}

}  // namespace postern
