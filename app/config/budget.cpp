#include <algorithm>
#include <array>
#include <charconv>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

Result<std::uint64_t> parse_budget_count(std::string_view text) {
  if (const auto count = parse_integer<std::uint64_t>(trim(text))) return *count;
  return fail("'{}' is not a count; write a whole number, such as 600", printable(text, 80));
}

void keep_lower_limit(std::optional<std::uint64_t>& limit, std::optional<std::uint64_t> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  struct Unit {
    std::string_view name;
    double bytes;
  };
  constexpr auto units = std::to_array<Unit>({{"", 1},
                                              {"b", 1},
                                              {"kb", 1e3},
                                              {"mb", 1e6},
                                              {"gb", 1e9},
                                              {"tb", 1e12},
                                              {"kib", 0x1p10},
                                              {"mib", 0x1p20},
                                              {"gib", 0x1p30},
                                              {"tib", 0x1p40}});
  text = trim(text);
  double count = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
  const auto name = to_lower(trim(text.substr(static_cast<std::size_t>(end - text.data()))));
  const auto* unit = std::ranges::find(units, name, &Unit::name);
  if (error != std::errc{} || !is_digit(text.front()) || unit == units.end() ||
      count * unit->bytes > 0x1p62) {
    return fail("'{}' is not a size; write bytes, or a number and its unit, such as 50MiB or 2GB",
                printable(text, 80));
  }
  return static_cast<std::uint64_t>(count * unit->bytes);
}

Budget read_budget(ConfigReader& reader, const YamlNode& node) {
  reader.expect_keys(node, "`budget`",
                     {"upload", "upload_per_host", "requests_per_minute", "connections", "tokens"});
  Budget budget;
  reader.read_into(budget.upload_bytes, node.find("upload"), parse_size);
  reader.read_into(budget.upload_bytes_per_host, node.find("upload_per_host"), parse_size);
  reader.read_into(budget.requests_per_minute, node.find("requests_per_minute"),
                   parse_budget_count);
  reader.read_into(budget.connections, node.find("connections"), parse_budget_count);
  reader.read_into(budget.tokens, node.find("tokens"), parse_budget_count);
  return budget;
}

void bind_limits(PolicySettings& own, const PolicySettings& binding) {
  keep_lower_limit(own.budget.upload_bytes, binding.budget.upload_bytes);
  keep_lower_limit(own.budget.upload_bytes_per_host, binding.budget.upload_bytes_per_host);
  keep_lower_limit(own.budget.requests_per_minute, binding.budget.requests_per_minute);
  keep_lower_limit(own.budget.connections, binding.budget.connections);
  keep_lower_limit(own.budget.tokens, binding.budget.tokens);
  own.on_evasion = std::max(own.on_evasion, binding.on_evasion);
}

}  // namespace postern
