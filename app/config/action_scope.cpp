// The `git`, `graphql`, `mcp` and `llm` keys of a rule.
#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"

namespace postern {
namespace {

bool is_name_pattern(std::string pattern) {
  std::ranges::replace(pattern, '*', 'x');
  return is_action_name(pattern);
}

std::vector<std::string> read_repositories(ConfigReader& reader, const YamlNode& node) {
  std::vector<std::string> repositories;
  for (const auto* item : ConfigReader::items(&node)) {
    const auto written = reader.text(*item);
    repositories.emplace_back(repository_name(written));
    if (written.contains(':') || (written != "/" && !is_name_pattern(repositories.back()))) {
      reader.error(*item, "'{}' is not a repository; write its path on the host, as in acme/widget",
                   printable(written, 200));
    }
  }
  if (repositories.empty()) {
    reader.error(node, "`repos` is empty; list some, or remove the key to mean all of them");
  }
  return repositories;
}

void check_action_pattern(ConfigReader& reader, const YamlNode& item, std::string_view key,
                          const std::string& pattern) {
  const auto shown = printable(pattern, 200);
  const auto is_graphql = [](char c) { return is_alnum(c) || c == '_' || c == '*'; };
  if (!is_name_pattern(pattern)) {
    reader.error(item, "'{}' is not one name; write a list, as in [a, b]", shown);
  } else if (pattern == every_name) {
    return;
  } else if ((key == "push" || key == "delete") && !pattern.starts_with("refs/")) {
    reader.error(item, "'{0}' is not a full ref; write refs/heads/{0} or refs/tags/{0}", shown);
  } else if (key == "lfs" && pattern != "download" && pattern != "upload") {
    reader.error(item, "`lfs` cannot have '{}'; {}", shown,
                 advise_word(pattern, {"download", "upload"}));
  } else if (key == "requests" && equals_ignoring_case(pattern, "tools/call")) {
    reader.error(item, "tools/call is judged by its tool; write `tools: true`, or list them");
  } else if (key == "push_options" && pattern.contains('=')) {
    reader.error(item, "a push option's value is not matched; write {}",
                 shown.substr(0, shown.find('=')));
  } else if ((key == "queries" || key == "mutations" || key == "subscriptions") &&
             !std::ranges::all_of(pattern, is_graphql)) {
    reader.error(item, "'{}' is not a root field; write its name alone, as in addComment", shown);
  }
}

std::vector<std::string> read_action_patterns(ConfigReader& reader, const YamlNode& node) {
  static const Words switches{"true", "false", "yes", "no", "on", "off"};
  const bool is_switch =
      node.kind == YamlNode::Kind::scalar && is_among(switches, to_lower(node.text));
  std::vector<std::string> patterns;
  if (is_switch || node.key == "fetch") {
    if (reader.boolean(node)) patterns.emplace_back(every_name);
    return patterns;
  }
  if (node.kind == YamlNode::Kind::empty) {
    reader.error(node, "`{}` is empty; write true, false or a list", node.key);
  }
  for (const auto* item : ConfigReader::items(&node)) {
    patterns.push_back(reader.text(*item));
    check_action_pattern(reader, *item, node.key, patterns.back());
  }
  return patterns;
}

ActionScope read_one_scope(ConfigReader& reader, const YamlNode& node, Language language,
                           RuleList list) {
  ActionScope scope{language};
  Words keys = scope_keys(language);
  if (language == Language::git) keys.insert(keys.begin(), "repos");
  if (node.kind == YamlNode::Kind::scalar || node.kind == YamlNode::Kind::list) {
    reader.error(node, "`{0}` takes a map; write `{0}: {{}}`, with any of the keys {1}", node.key,
                 join({keys.begin(), keys.end()}, ", "));
  }
  reader.expect_keys(node, fmt::format("`{}`", node.key), keys);
  if (reader.failed()) return scope;
  for (const YamlNode& entry : node.children) {
    if (entry.key == "repos") {
      scope.repos = read_repositories(reader, entry);
      continue;
    }
    scope.names[entry.key] = read_action_patterns(reader, entry);
    if (list != RuleList::allow && scope.names[entry.key].empty()) {
      reader.error(entry,
                   "an ask or a deny rule names what it catches; write `{}: true`, or remove it",
                   entry.key);
    }
  }
  return scope;
}

}  // namespace

std::optional<ActionScope> read_action_scope(ConfigReader& reader, const YamlNode& rule,
                                             RuleList list) {
  std::optional<ActionScope> scope;
  for (const auto language : {Language::git, Language::graphql, Language::mcp, Language::llm}) {
    const auto key = name_of(language);
    const auto* node = rule.find(key);
    if (node == nullptr) continue;
    if (scope) {
      reader.error(*node,
                   "a rule takes one of `git`, `graphql`, `mcp` and `llm`; write a rule for each");
    } else if (list == RuleList::credential) {
      reader.error(*node, "a credential's hosts take no `{}`; put it on the allow rule", key);
    } else if ((language == Language::graphql || language == Language::mcp) &&
               rule.find("paths") == nullptr) {
      reader.error(*node, "`{0}` needs the endpoint's path; add it, as in `paths: [/{0}]`", key);
    } else if (language != Language::llm && rule.find("websocket") != nullptr) {
      reader.error(*node, "`{}` can't be judged within a WebSocket; remove `websocket`", key);
    } else if (rule.find("body") != nullptr) {
      reader.error(*node, "`{}` takes a body only in a POST; remove `body`", key);
    } else if (const auto* protocol = rule.find("protocol");
               protocol != nullptr && !equals_ignoring_case(protocol->text, "http") &&
               !(language == Language::git && equals_ignoring_case(protocol->text, "ssh"))) {
      reader.error(*node, "`{}` is judged only in HTTP that is inspected; remove `protocol`", key);
    }
    scope = read_one_scope(reader, *node, language, list);
  }
  return scope;
}

}  // namespace postern
