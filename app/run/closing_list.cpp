#include "app/run/closing_list.hpp"

#include <algorithm>
#include <set>

#include "app/audit/written.hpp"
#include "app/output/tokens.hpp"
#include "app/run/advice.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t closing_list_rows = 10;

bool is_behind(const Unmet& unmet, const Blocked& blocked) {
  return unmet.destination.to_string() == blocked.destination && unmet.reason == blocked.reason &&
         unmet.suggestion == blocked.suggestion;
}

// What follows the count. Adds the attempts that still lack a rule to `wanted`.
std::string remark_on(const Blocked& blocked, const std::vector<Unmet>& all,
                      std::vector<Unmet>& wanted) {
  std::set<Standing> standings;
  for (const Unmet& unmet : all) {
    if (!is_behind(unmet, blocked)) continue;
    standings.insert(unmet.standing);
    if (unmet.standing == Standing::lacks_rule) wanted.push_back(unmet);
  }
  if (standings == std::set{Standing::allowed}) return ", allowed later";
  if (!blocked.suggestion.empty() && standings.contains(Standing::lacks_rule)) return "";
  if (!blocked.suggestion.empty() && standings == std::set{Standing::denied}) {
    return blocked.reason == code_of(Reason::prompt_denied) ? "" : ", denied later";
  }
  return blocked.detail.empty() ? "" : ": " + printable(blocked.detail, 300);
}

struct ClosingRow {
  std::string what;
  std::string remark;
  std::uint64_t count = 0;
};

// Refusals that differ only in their suggestions would read alike, so they share a row.
std::vector<ClosingRow> closing_rows(const SessionSummary& summary, std::vector<Unmet>& wanted) {
  std::vector<ClosingRow> rows;
  for (const Blocked& blocked : summary.blocked) {
    std::vector<Unmet> lacking;
    ClosingRow row{
        fmt::format("{}  {}",
                    blocked.destination.empty() ? "(no host)" : printable(blocked.destination),
                    printable(blocked.reason)),
        remark_on(blocked, summary.unmet, lacking)};
    auto same = std::ranges::find_if(rows, [&row](const ClosingRow& other) {
      return other.what == row.what && other.remark == row.remark;
    });
    if (same == rows.end()) {
      if (rows.size() == closing_list_rows) continue;
      same = rows.insert(same, std::move(row));
    }
    same->count += blocked.count;
    wanted.insert(wanted.end(), lacking.begin(), lacking.end());
  }
  return rows;
}

}  // namespace

SessionSummary without_unreported(SessionSummary summary, const std::vector<Rule>& unreported) {
  const auto is_unreported = [&unreported](const Unmet& unmet) {
    return std::ranges::any_of(unreported, [&unmet](const Rule& rule) {
      return rule.host.host == unmet.destination.host && is_among(rule.paths, unmet.path);
    });
  };
  std::erase_if(summary.blocked, [&](const Blocked& blocked) {
    auto behind = summary.unmet;
    std::erase_if(behind, [&blocked](const Unmet& unmet) { return !is_behind(unmet, blocked); });
    if (blocked.reason != code_of(Reason::denied_by_rule) || behind.empty() ||
        !std::ranges::all_of(behind, is_unreported)) {
      return false;
    }
    summary.refused -= std::min(blocked.count, summary.refused);
    return true;
  });
  return summary;
}

std::string closing_list(const SessionSummary& summary) {
  if (summary.refused == 0) return {};
  std::string text = fmt::format("postern: blocked {} {}:\n", summary.refused,
                                 summary.refused == 1 ? "request" : "requests");
  std::vector<Unmet> wanted;
  std::uint64_t listed = 0;
  for (const ClosingRow& row : closing_rows(summary, wanted)) {
    listed += row.count;
    const auto times = row.count > 1 ? fmt::format(" ({} times)", row.count) : "";
    text += fmt::format("  {}{}{}\n", row.what, times, row.remark);
  }
  if (listed < summary.refused) {
    text += fmt::format("  and {} more, which the audit log has\n", summary.refused - listed);
  }
  auto denied = summary.unmet;
  std::erase_if(denied, [](const Unmet& unmet) { return unmet.standing != Standing::denied; });
  const auto flags = flags_to_allow(wanted, denied);
  if (!flags.empty()) text += fmt::format("postern: to allow, add: {}\n", join(flags, " "));
  return text;
}

std::string closing_writes(const std::vector<Written>& written) {
  auto [known, unread] = describe_written(written, {.lines = 5, .names = 4});
  if (!known.empty()) known.insert(0, "postern: wrote elsewhere:\n");
  if (!unread.empty()) unread.insert(0, "postern: not read, so it may have written:\n");
  return known + unread;
}

std::string closing_spending(const Tokens& spent, std::optional<std::uint64_t> budget) {
  if (spent.total() == 0) return {};
  return fmt::format("postern: spent {}{}: {}\n", describe_token_count(spent.total()),
                     budget ? " of a budget of " + with_commas(*budget) : "",
                     describe_token_kinds(spent));
}

}  // namespace postern
