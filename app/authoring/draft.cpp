#include "app/authoring/draft.hpp"

#include <fmt/ranges.h>

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Quoted where another YAML reader would see an alias, a number or a word such as `null`.
std::string drafted_rule_text(const Rule& rule) {
  const auto text = describe(rule);
  const bool plain = text.starts_with('{') || (text.contains('.') && !text.starts_with('*'));
  return plain ? text : fmt::format("\"{}\"", text);
}

void add_drafted_rules(std::string_view key, const std::vector<Rule>& rules,
                       std::vector<std::string>& lines) {
  if (rules.empty()) return;
  lines.push_back(fmt::format("{}:", key));
  for (const Rule& rule : rules) {
    lines.push_back("  - " + drafted_rule_text(rule));
    if (!rule.source.empty()) lines.back() += "  # " + printable(rule.source);
  }
}

std::string drafted_sandbox(const PolicyDraft& draft) {
  std::string text;
  if (!draft.host_ports.empty()) {
    text += fmt::format("  host_ports: [{}]\n", fmt::join(draft.host_ports, ", "));
  }
  if (!draft.hide.empty()) text += "  hide:\n";
  for (const auto& glob : draft.hide) text += fmt::format("    - {}\n", write_json_for_log(glob));
  return text.empty() ? "" : "sandbox:\n" + text;
}

}  // namespace

std::string draft_as_yaml(const PolicyDraft& draft, bool bare) {
  const PolicySettings& policy = draft.policy;
  std::vector<std::string> lines;
  lines.push_back(fmt::format("unlisted: {}", policy.unlisted == Unlisted::ask ? "ask" : "deny"));
  if (!draft.presets.empty()) {
    lines.push_back(fmt::format("presets: [{}]", join(draft.presets, ", ")));
  }
  add_drafted_rules("allow", policy.allow, lines);
  add_drafted_rules("ask", policy.ask, lines);
  add_drafted_rules("deny", policy.deny, lines);
  if (!bare && !draft.deny_lists.empty()) {
    lines.emplace_back("deny_lists:");
    for (const auto& path : draft.deny_lists)
      lines.push_back(fmt::format("  - {}", write_json_for_log(path)));
  }
  if (!policy.credentials.empty()) {
    lines.push_back(fmt::format("credentials: [{}]  # defined in the config's own `credentials:`",
                                join(policy.credentials, ", ")));
  }
  std::string text = bare ? "" : "version: 1\npolicy:\n";
  for (const auto& line : lines) text += fmt::format("{}{}\n", bare ? "" : "  ", line);
  if (!bare) text += drafted_sandbox(draft);
  for (const auto& comment : draft.comments) text += fmt::format("# {}\n", printable(comment));
  return text;
}

}  // namespace postern
