#include "app/run/closing_list.hpp"

#include <algorithm>

#include "app/output/tokens.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t closing_list_rows = 10;

}  // namespace

std::string closing_list(const SessionSummary& summary) {
  if (summary.refused == 0) return {};
  std::string text = fmt::format("postern: blocked {} {}:\n", summary.refused,
                                 summary.refused == 1 ? "request" : "requests");
  std::vector<std::string> flags;
  std::uint64_t listed = 0;
  for (std::size_t row = 0; row < std::min(summary.blocked.size(), closing_list_rows); ++row) {
    const Blocked& blocked = summary.blocked[row];
    listed += blocked.count;
    text += fmt::format("  {}  {}",
                        blocked.destination.empty() ? "(no host)" : printable(blocked.destination),
                        printable(blocked.reason));
    if (blocked.count > 1) text += fmt::format(" ({} times)", blocked.count);
    if (blocked.suggestion.empty()) {
      if (!blocked.detail.empty()) text += ": " + printable(blocked.detail, 300);
    } else if (auto flag = "--allow " + shell_word(printable(blocked.suggestion, 4096));
               std::ranges::find(flags, flag) == flags.end()) {
      flags.push_back(std::move(flag));
    }
    text += '\n';
  }
  if (listed < summary.refused) {
    text += fmt::format("  and {} more, which the audit log has\n", summary.refused - listed);
  }
  if (!flags.empty()) text += fmt::format("postern: to allow, add: {}\n", join(flags, " "));
  return text;
}

std::string closing_spending(const Tokens& spent, std::optional<std::uint64_t> budget) {
  if (spent.total() == 0) return {};
  return fmt::format("postern: spent {}{}: {}\n", describe_token_count(spent.total()),
                     budget ? " of a budget of " + with_commas(*budget) : "",
                     describe_token_kinds(spent));
}

}  // namespace postern
