#include "app/authoring/import_formats.hpp"

#include <algorithm>

#include "proxy/core/json.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

bool is_among_words(std::string_view word, std::string_view words) {
  return is_among(split(words, ' '), word);
}

// Reads JSON settings. A value of the wrong type may have been meant as a restriction, so it ends
// the import.
class SettingsImport {
 public:
  Result<ImportedPolicy> srt(const json::object& root) {
    const auto* network = object_at(&root, "network");
    if (network == nullptr) return fail("it has no `network` object, as sandbox-runtime's has");
    for (const auto& entry : *network) {
      if (!srt_list(entry.key(), entry.value())) network_key(entry.key(), entry.value());
    }
    credentials(&root);
    return builder_.finish();
  }

  Result<ImportedPolicy> claude(const json::object& root) {
    const auto* sandbox = object_at(&root, "sandbox");
    const auto* network = object_at(sandbox, "network");
    const auto* permissions = object_at(&root, "permissions");
    if (network == nullptr && permissions == nullptr) {
      return fail("it has neither `sandbox.network` nor `permissions`, as Claude Code's has");
    }
    builder_.changed("Claude Code merges several settings files, and only this one was read");
    if (network != nullptr) {
      for (const auto& entry : *network) {
        if (const auto list = list_named(entry.key())) {
          claude_list(*list, entry.key(), entry.value());
        } else {
          network_key(entry.key(), entry.value());
        }
      }
    }
    if (permissions != nullptr) {
      guards_web_fetch_ =
          names_all_web_fetch(*permissions, "deny") || names_all_web_fetch(*permissions, "ask");
      for (const auto& entry : *permissions) {
        if (const auto list = list_named(entry.key())) web_fetch(*list, entry.key(), entry.value());
      }
    }
    credentials(sandbox);
    if (!strict_) builder_.ask_about_unlisted();
    return builder_.finish();
  }

 private:
  static std::optional<RuleList> list_named(std::string_view key) {
    if (key == "allow") return RuleList::allow;
    if (key == "ask") return RuleList::ask;
    return key == "deny" ? std::optional(RuleList::deny) : std::nullopt;
  }

  void malformed(std::string_view key, std::string_view expected) {
    builder_.cannot_restrict(fmt::format("{}: expected {}", printable(key, 80), expected));
  }

  const json::object* object_at(const json::object* parent, std::string_view key) {
    const auto* value = parent != nullptr ? parent->if_contains(key) : nullptr;
    if (value != nullptr && !value->is_object()) malformed(key, "an object");
    return value != nullptr ? value->if_object() : nullptr;
  }

  json::array items(std::string_view key, const json::value& value) {
    if (value.is_array()) return value.get_array();
    malformed(key, "a list");
    return {};
  }

  // A string, or a list of them.
  std::vector<std::string> strings(std::string_view key, const json::value* value) {
    if (value != nullptr) {
      if (auto one = from_json<std::string>(*value)) return {std::move(*one)};
      if (auto many = from_json<std::vector<std::string>>(*value)) return std::move(*many);
    }
    malformed(key, "a string or a list of strings");
    return {};
  }

  // Whether it has a key that changes which requests the entry is about.
  static bool has_condition(const json::object& entry, std::string_view plain_keys) {
    return std::ranges::any_of(entry, [plain_keys](const json::key_value_pair& member) {
      return !is_among_words(member.key(), plain_keys) &&
             !is_among_words(member.key(), "reason yesLasts yesCovers");
    });
  }

  void note_answer_keys(const json::object& entry) {
    if (entry.contains("yesLasts") || entry.contains("yesCovers")) {
      builder_.changed("whoever answers chooses how long a yes lasts, whatever the entry says");
    }
  }

  void network_key(std::string_view key, const json::value& value) {
    const std::string name = printable(key, 80);
    if (key == "allowedDomains" || key == "deniedDomains") {
      const auto list = key == "allowedDomains" ? RuleList::allow : RuleList::deny;
      for (const auto& host : strings(key, &value)) builder_.add({list, name, host});
    } else if (key == "deniedResolvedAddresses") {
      for (const auto& range : strings(key, &value)) builder_.deny_addresses(range);
    } else if (key == "strictAllowlist" || key == "allowManagedDomainsOnly") {
      if (!value.is_bool()) return malformed(key, "true or false");
      if (!value.get_bool()) return;
      strict_ = true;
      builder_.changed(name +
                       ": unlisted hosts are denied, and this file's allows are kept, "
                       "though Claude Code drops those of a project's settings");
    } else if (is_among_words(key,
                              "allowUnixSockets allowAllUnixSockets allowLocalBinding "
                              "allowLocalPorts allowMachLookup httpProxyPort socksProxyPort covers "
                              "deniedDomainReasons ambiguousRequestTarget")) {
      builder_.changed(name + " is not needed for a policy, and is ignored");
    } else if (key == "parentProxy") {
      builder_.left_out("parentProxy: set `network.parent_proxy` in the config");
    } else if (key == "trustGitOverSsh") {
      builder_.left_out("trustGitOverSsh: allow the host's port 22 with `protocol: tcp`");
    } else if (key.starts_with("den") || key.starts_with("ask")) {
      builder_.cannot_restrict(name +
                               ": it looks like a restriction, and this format has none such");
    } else if (!is_among_words(key, "default requireHostMatch refuseOpaqueTunnels")) {
      builder_.left_out(name + ": a policy has nothing like it");
    }
  }

  // `allowRead`, `denyWrite` and their kin. Gives false for any other key.
  bool srt_list(std::string_view key, const json::value& value) {
    const bool reads = key.ends_with("Read");
    if (!reads && !key.ends_with("Write")) return false;
    const auto list = list_named(key.substr(0, key.size() - (reads ? 4 : 5)));
    if (!list) return false;
    for (const auto& item : items(key, value)) {
      const auto* object = item.if_object();
      if (object != nullptr) note_answer_keys(*object);
      for (const auto& text :
           strings(key, object != nullptr ? object->if_contains("path") : &item)) {
        const auto slash = std::min(text.find('/'), text.size());
        ImportEntry entry{*list, std::string(key), text.substr(0, slash), text.substr(slash)};
        entry.by_access = reads == (*list == RuleList::allow);
        entry.conditional = object != nullptr && has_condition(*object, "path");
        builder_.add(entry);
      }
    }
    return true;
  }

  void claude_list(RuleList list, std::string_view key, const json::value& value) {
    const auto origin = fmt::format("network.{}", key);
    for (const auto& item : items(key, value)) {
      builder_.changed("`allow`, `ask` and `deny` apply in full, as they do only on macOS there");
      const auto* object = item.if_object();
      ImportEntry entry{list, origin};
      std::vector<std::string> paths(1);
      if (object != nullptr) {
        note_answer_keys(*object);
        entry.conditional = has_condition(*object, "domain access path");
        if (const auto* access = object->if_contains("access")) {
          entry.by_access = from_json<std::string>(*access).value_or("") ==
                            (list == RuleList::allow ? "read" : "write");
          entry.conditional = entry.conditional || !entry.by_access;
        }
        if (const auto* path = object->if_contains("path")) paths = strings("path", path);
        if (paths.empty()) malformed(origin, "at least one path");
      }
      for (const auto& host :
           strings(origin, object != nullptr ? object->if_contains("domain") : &item)) {
        entry.host = host;
        for (const auto& path : paths) {
          entry.path = path;
          builder_.add(entry);
        }
      }
    }
  }

  static bool names_all_web_fetch(const json::object& permissions, std::string_view key) {
    const auto* rules = permissions.if_contains(key);
    const auto names_all = [](const json::value& rule) {
      const auto text = from_json<std::string>(rule).value_or("");
      return text == "WebFetch" || text == "WebFetch(*)";
    };
    if (rules == nullptr) return false;
    return rules->is_array() ? std::ranges::any_of(rules->get_array(), names_all)
                             : names_all(*rules);
  }

  void web_fetch(RuleList list, std::string_view key, const json::value& value) {
    constexpr std::string_view start = "WebFetch(domain:";
    const auto origin = fmt::format("permissions.{}", key);
    for (const auto& rule : strings(origin, &value)) {
      if (list == RuleList::allow && guards_web_fetch_ && rule.starts_with(start)) {
        builder_.left_out(fmt::format("{} '{}': an ask or a deny of all WebFetch beats it", origin,
                                      printable(rule, 200)));
      } else if (rule.starts_with(start) && rule.ends_with(')')) {
        builder_.add({list, origin, rule.substr(start.size(), rule.size() - start.size() - 1)});
      } else if (rule.starts_with("WebFetch")) {
        builder_.left_out(fmt::format("{} '{}': it names no domain", origin, printable(rule, 200)));
      }
    }
  }

  void credentials(const json::object* parent) {
    if (parent == nullptr || !parent->contains("credentials")) return;
    builder_.left_out("credentials: define each under `credentials:`, with the hosts it may go to");
  }

  ImportBuilder builder_;
  bool strict_ = false;
  bool guards_web_fetch_ = false;
};

Result<ImportedPolicy> import_settings(std::string_view text,
                                       decltype(&SettingsImport::srt) format) {
  auto root = parse_json(without_byte_order_mark(text));
  if (!root) return pass(root);
  if (!root->is_object()) return fail("it is not a JSON object");
  return (SettingsImport().*format)(root->get_object());
}

// A path or a query can hold commas.
bool has_listed_path(std::string_view entry) {
  if (const auto scheme = entry.find("://"); scheme != std::string_view::npos) {
    entry.remove_prefix(scheme + 3);
  }
  if (entry.ends_with('/')) entry.remove_suffix(1);
  return entry.find_first_of("/?") != std::string_view::npos;
}

void add_listed_domain(std::string_view text, const std::string& origin, ImportBuilder& builder) {
  std::string host(text);
  for (const auto& [scheme, port] :
       {std::pair("https://", https_port), std::pair("http://", http_port)}) {
    if (!host.starts_with(scheme)) continue;
    host.erase(0, std::string_view(scheme).size());
    if (host.ends_with('/')) host.pop_back();
    const auto parsed = HostPattern::parse(host);
    if (parsed && !parsed->port) host += fmt::format(":{}", port);
  }
  if (host.starts_with('.')) {
    builder.changed(fmt::format("{0} '{1}' became *{1}, which leaves out that name itself", origin,
                                printable(host, 200)));
    host.insert(0, "*");
  }
  builder.add({RuleList::allow, origin, host});
}

}  // namespace

Result<ImportedPolicy> import_claude_settings(std::string_view text) {
  return import_settings(text, &SettingsImport::claude);
}

Result<ImportedPolicy> import_srt_settings(std::string_view text) {
  return import_settings(text, &SettingsImport::srt);
}

Result<ImportedPolicy> import_domain_list(std::string_view text) {
  ImportBuilder builder;
  std::size_t number = 0;
  for (const auto line : split(without_byte_order_mark(text), '\n')) {
    const auto origin = fmt::format("line {}", ++number);
    bool in_url = false;
    for (const auto piece : split(line.substr(0, line.find('#')), ',')) {
      const auto entry = trim(piece);
      in_url = in_url && !piece.starts_with(' ') && !piece.starts_with('\t');
      if (entry.starts_with('!')) {
        builder.add({RuleList::deny, origin, std::string(entry.substr(1))});
      } else if (in_url && !entry.empty()) {
        builder.left_out(fmt::format("{} '{}': it may be part of the URL before it", origin,
                                     printable(entry, 200)));
      } else if (!entry.empty()) {
        add_listed_domain(entry, origin, builder);
        in_url = has_listed_path(entry);
      }
    }
  }
  return builder.finish();
}

}  // namespace postern
