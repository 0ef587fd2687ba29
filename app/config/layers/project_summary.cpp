#include "app/config/layers/project_summary.hpp"

#include <algorithm>
#include <utility>

#include "app/config/layers/project_file.hpp"
#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

std::string source_in_words(const SourceSettings& source) {
  if (source.type == "env") return "your variable " + source.values.at("name");
  if (source.type == "file") return "your file " + source.values.at("path");
  return fmt::format("your {} source", source.type);
}

class ProjectSummary {
 public:
  ProjectSummary(ConfigReader& reader, const Config& own) : reader_(reader), own_(own) {}

  void add_key(const ProjectKey& key, const YamlNode& value) {
    if (key.effect == ProjectKey::Effect::limits) {
      add(key.key, fmt::format("{}: {}", key.key, as_flow_text(value)));
      return;
    }
    for (const auto* item : ConfigReader::items(&value)) {
      if (key.key == "allow" || key.key == "ask" || key.key == "deny") {
        add_rule(key.key, *item);
      } else if (key.key == "presets") {
        add_preset(*item);
      } else if (key.key == "credentials") {
        add_credential(*item);
      } else if (key.key == "env") {
        add_variables(*item);
      } else {
        add(key.key, with_remarks(*item, "path"));
      }
    }
  }

  std::vector<ProjectTerm> by_heading() const {
    std::vector<ProjectTerm> ordered;
    std::string_view done;
    for (const ProjectKey& key : project_keys()) {
      if (std::exchange(done, key.heading) == key.heading) continue;
      std::ranges::copy_if(terms_, std::back_inserter(ordered),
                           [&key](const ProjectTerm& term) { return term.heading == key.heading; });
    }
    return ordered;
  }

 private:
  void add(std::string_view key, std::string_view text) {
    const auto known = std::ranges::find(project_keys(), key, &ProjectKey::key);
    terms_.push_back({std::string(known->heading), printable(text, SIZE_MAX)});
  }

  // `value (key: value, …)` for a map that has `main`.
  static std::string with_remarks(const YamlNode& item, std::string_view main) {
    const auto* value = item.find(main);
    if (value == nullptr) return as_flow_text(item);
    std::string text = as_flow_text(*value);
    for (const YamlNode& part : item.children) {
      if (&part != value) text += fmt::format(" ({}: {})", part.key, as_flow_text(part));
    }
    return text;
  }

  void add_rule(std::string_view key, const Rule& rule, std::string_view origin) {
    std::string text = describe(rule);
    const auto* literal = rule.host.host.address();
    if (key != "deny" && is_tunnel(rule.protocol)) text += " (anything, unseen)";
    if (key == "allow" &&
        (!rule.addresses.empty() || (literal != nullptr && non_public_kind(*literal)))) {
      text += " (a non-public address)";
    }
    add(key, text.append(origin));
  }

  void add_rule(std::string_view key, const YamlNode& item) {
    auto list = key == "allow" ? RuleList::allow : RuleList::deny;
    if (key == "ask") list = RuleList::ask;
    if (const auto rule = read_rule(reader_, item, list)) add_rule(key, *rule, "");
  }

  void add_use(std::string_view what, std::string_view from, const CredentialScope& scope) {
    add("credentials",
        fmt::format("{}, from {}, at {}", what, from,
                    scope.hosts.empty() ? "no host" : join(describe_each(scope.hosts), ", ")));
  }

  void add_credential(const YamlNode& item) {
    const std::string& name = item.find("name") != nullptr ? item.find("name")->text : item.text;
    const auto found = own_.credentials.find(name);
    if (found == own_.credentials.end()) {
      add("credentials",
          with_remarks(item, "name") + ", if you define it, at the hosts that you give it");
    } else {
      add_use(with_remarks(item, "name"), source_in_words(found->second.source),
              found->second.scope);
    }
  }

  void add_variable(const std::string& entry, std::string_view origin) {
    add("env",
        fmt::format("{}{}{}", entry, entry.contains('=') ? "" : ", with your real value", origin));
  }

  void add_variables(const YamlNode& item) {
    if (item.kind != YamlNode::Kind::map) add_variable(as_flow_text(item), "");
    for (const YamlNode& entry : item.children) add_variable(entry.key + "=" + entry.text, "");
  }

  void add_preset(const YamlNode& item) {
    const auto preset = reader_.take(item, load_preset(item.text));
    if (!preset) return;
    const std::string origin = fmt::format(" (preset {})", preset->name);
    add("presets", fmt::format("{}: {}", preset->name, preset->description));
    for (const Rule& rule : preset->allow) add_rule("allow", rule, origin);
    for (const Rule& rule : preset->deny) add_rule("deny", rule, origin);
    for (const auto& entry : preset->sandbox.env) add_variable(entry, origin);
    for (const auto& setup : preset->sandbox.setups) {
      add("read",
          fmt::format("a copy of your set-up in ~/{}, without logins{}", setup.folder, origin));
    }
    for (const YamlNode& node : preset->credentials) {
      if (const auto own = own_.credentials.find(node.key); own != own_.credentials.end()) {
        add_use(node.key + origin, source_in_words(own->second.source), own->second.scope);
        continue;
      }
      std::vector<std::string> sources;
      for (const auto* source : ConfigReader::items(node.find("source"))) {
        const auto* name = source->find("name");
        const auto* path = source->find("path");
        if (name != nullptr) {
          sources.push_back("your variable " + name->text);
        } else {
          sources.push_back(path != nullptr ? "your file " + path->text : as_flow_text(*source));
        }
      }
      for (const CredentialScope& scope : preset->guards) {
        if (scope.name == node.key) add_use(node.key + origin, join(sources, " or "), scope);
      }
    }
  }

  ConfigReader& reader_;
  const Config& own_;
  std::vector<ProjectTerm> terms_;
};

}  // namespace

Result<std::vector<ProjectTerm>> summarize_project(const ProjectLayer& layer, const Config& own) {
  auto reader = ConfigReader::for_document(project_file_name);
  const YamlNode root = read_project_tree(reader, layer, layer.checkout);
  ProjectSummary summary(reader, own);
  for (const ProjectKey& key : project_keys()) {
    if (const auto* value = find_key(root, key)) summary.add_key(key, *value);
  }
  if (auto read = reader.finish(); !read) return pass(read);
  return summary.by_heading();
}

}  // namespace postern
