#include "app/authoring/import_formats.hpp"

#include <algorithm>

#include "app/authoring/import_files.hpp"
#include "app/authoring/settings_text.hpp"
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
    needs_dot_ = true;
    const auto* network = object_at(&root, "network");
    if (network == nullptr) return fail("it has no `network` object, as sandbox-runtime's has");
    for (const auto& entry : *network) {
      if (!srt_list(entry.key(), entry.value())) network_key(entry.key(), entry.value());
    }
    beside_network(&root);
    const auto* files = object_at(&root, "filesystem");
    const auto* writable = files != nullptr ? files->if_contains("allowWrite") : nullptr;
    if (files != nullptr &&
        (writable == nullptr ||
         std::ranges::none_of(strings("allowWrite", writable), names_working_directory))) {
      builder_.left_out(
          "filesystem.allowWrite lacks `.`, but `run` lets its directory be written; add `--read "
          ".`");
    }
    return builder_.finish();
  }

  Result<ImportedPolicy> claude(const json::object& root) {
    const auto* sandbox = object_at(&root, "sandbox");
    const auto* network = object_at(sandbox, "network");
    const auto* permissions = object_at(&root, "permissions");
    if (sandbox == nullptr && permissions == nullptr) {
      return fail("it has neither `sandbox` nor `permissions`, as Claude Code's has");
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
    beside_network(sandbox);
    if (!strict_) builder_.ask_about_unlisted();
    return builder_.finish();
  }

 private:
  static std::optional<RuleList> list_named(std::string_view key) {
    if (key == "allow") return RuleList::allow;
    if (key == "ask") return RuleList::ask;
    return key == "deny" ? std::optional(RuleList::deny) : std::nullopt;
  }

  // Those tools compare names as they are written, so they allow nothing for some entries that
  // Postern would understand.
  void add(const ImportEntry& entry) {
    const std::string_view text = entry.host;
    const auto colon = text.ends_with(']') ? text.npos : text.rfind(':');
    const auto name = text.substr(0, colon);
    const auto port = colon == text.npos ? "1" : text.substr(colon + 1);
    const bool is_plain = printable(name) == name && !name.ends_with('.') &&
                          !port.starts_with('0') && std::ranges::all_of(port, is_digit) &&
                          (!needs_dot_ || name == "localhost" || !is_top_level(name));
    if (is_plain || entry.list != RuleList::allow || !HostPattern::parse(text)) {
      return builder_.add(entry);
    }
    builder_.left_out(fmt::format("{} '{}': written so, it allows nothing there", entry.origin,
                                  printable(text, 200)));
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
      for (const auto& host : strings(key, &value)) add({list, name, host});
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
        add(entry);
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
          add(entry);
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
        add({list, origin, rule.substr(start.size(), rule.size() - start.size() - 1)});
      } else if (rule.starts_with("WebFetch")) {
        builder_.left_out(fmt::format("{} '{}': it names no domain", origin, printable(rule, 200)));
      } else if (list != RuleList::allow) {
        import_tool_guard(origin, rule, builder_);
      }
    }
  }

  void beside_network(const json::object* parent) {
    if (parent == nullptr) return;
    for (const auto& entry : *parent) {
      const std::string_view key = entry.key();
      if (key == "credentials") {
        builder_.left_out(
            "credentials: define each under `credentials:`, with the hosts it may go to");
      } else if (key.starts_with("den") || key.starts_with("ask")) {
        builder_.cannot_restrict(printable(key, 80) +
                                 ": it looks like a restriction in the wrong place");
      }
    }
    const auto* files = object_at(parent, "filesystem");
    if (files == nullptr) return;
    for (const auto& entry : *files) {
      const std::string_view key = entry.key();
      if (is_among_words(key, "denyRead denyWrite allowRead allowWrite")) {
        for (const auto& path : strings(key, &entry.value()))
          import_file_entry(key, path, builder_);
      } else if (entry.value() != json::value(false)) {
        builder_.left_out(
            fmt::format("filesystem.{}: a config has nothing like it", printable(key, 80)));
      }
    }
  }

  ImportBuilder builder_;
  bool needs_dot_ = false;
  bool strict_ = false;
  bool guards_web_fetch_ = false;
};

Result<ImportedPolicy> import_settings(std::string_view text,
                                       decltype(&SettingsImport::srt) format) {
  auto root = parse_settings_json(text);
  if (!root) return pass(root);
  if (!root->is_object()) return fail("it is not a JSON object");
  return (SettingsImport().*format)(root->get_object());
}

}  // namespace

Result<ImportedPolicy> import_claude_settings(std::string_view text) {
  return import_settings(text, &SettingsImport::claude);
}

Result<ImportedPolicy> import_srt_settings(std::string_view text) {
  return import_settings(text, &SettingsImport::srt);
}

}  // namespace postern
