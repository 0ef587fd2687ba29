#include "sandbox-glue/agent/documents.hpp"

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/agent/toml.hpp"
#include "sandbox-glue/secrets/guess.hpp"
#include "sandbox-glue/view/project.hpp"

namespace postern::view {
namespace {

template <class Test>
void erase_members_if(json::object& object, Test test) {
  json::object kept;
  for (auto& entry : object) {
    if (!test(std::string(entry.key()), entry.value()))
      kept[entry.key()] = std::move(entry.value());
  }
  object = std::move(kept);
}

void keep_only_keys(json::object& object, const std::vector<std::string>& keys) {
  if (keys.empty()) return;
  erase_members_if(object, [&keys](const auto& key, const auto&) { return !is_among(keys, key); });
}

// Of a directory above the project, only answers are kept: trust in it holds for all below.
void keep_this_project(json::object& document, const SetupDocument& wanted, const Path& here) {
  auto* projects = document.if_contains("projects");
  if (projects == nullptr || !projects->is_object()) return;
  const Project project = find_project(here);
  erase_members_if(projects->get_object(), [&](const std::string& key, json::value& entry) {
    if (!entry.is_object() || !key.starts_with('/')) return true;
    const Path place = tidy(key);
    json::object& settings = entry.get_object();
    keep_only_keys(settings, wanted.only_of_project);
    if (contains(project.root, place) || contains(project.checkout, place)) return false;
    erase_members_if(settings,
                     [](const auto&, const auto& value) { return value.is_structured(); });
    return !contains(place, here);
  });
}

json::value take_at_pointer(json::object& document, std::string_view pointer) {
  const auto [key, rest] = split_once(pointer.substr(1), '/');
  auto* member = document.if_contains(key);
  if (member == nullptr) return {};
  if (!rest.empty()) {
    if (!member->is_object()) return {};
    return take_at_pointer(member->get_object(), pointer.substr(1 + key.size()));
  }
  json::value taken = std::move(*member);
  document.stable_erase(key);
  return taken;
}

// JavaScript writes half of a surrogate pair where it has cut a text short, and reads it back.
Result<json::value> parse_scripts_json(std::string_view text) {
  if (auto value = parse_json(text)) return value;
  std::string mended(text);
  const auto half_at = [&mended](std::size_t at) {
    const auto escape = std::string_view(mended).substr(std::min(at, mended.size()), 6);
    if (escape.size() < 6 || !escape.starts_with("\\u")) return 0U;
    return parse_integer<unsigned>(escape.substr(2), 16).value_or(0) & 0xfc00U;
  };
  for (auto at = mended.find('\\'); at != mended.npos; at = mended.find('\\', at + 2)) {
    if (half_at(at) == 0xd800 && half_at(at + 6) == 0xdc00) {
      at += 6;
    } else if (half_at(at) == 0xd800 || half_at(at) == 0xdc00) {
      mended.replace(at, 6, "\\ufffd");
    }
  }
  return parse_json(mended);
}

Result<json::object> read_users_document(SetupDocument& document, const SetupSources& sources) {
  auto place = sources.follow(sources.outside(document.path));
  if (!place) return pass(place);
  document.is_doubted = sources.is_doubted(*place);
  auto text = read_place(*place, limits::setup_file_bytes);
  if (!text) return pass(text);
  return parse_document(document.path, *text);
}

void add_mcp_urls(const json::value& holder, std::vector<std::string>& urls) {
  for (const char* key : {"mcpServers", "mcp_servers"}) {
    const auto* servers = json_member(holder, key).if_object();
    if (servers == nullptr) continue;
    for (const auto& server : *servers) {
      const auto* url = json_member(server.value(), "url").if_string();
      const auto& type = json_member(server.value(), "type");
      if (url == nullptr || type == "sse" || type == "ws" ||
          json_member(server.value(), "enabled") == false) {
        continue;
      }
      add_once(urls, std::string(url->subview()));
    }
  }
}

}  // namespace

Result<json::object> parse_document(std::string_view name, std::string_view text) {
  text = without_byte_order_mark(text);
  if (trim(text).empty()) return json::object();
  auto value = name.ends_with(".toml") ? parse_toml(text) : parse_scripts_json(text);
  if (!value) return pass(value);
  if (!value->is_object()) return fail("it is not a JSON object");
  return std::move(value->get_object());
}

std::string write_document(std::string_view name, const json::object& document) {
  return name.ends_with(".toml") ? write_toml(document) : write_json(document) + "\n";
}

void apply_difference(json::object& target, const json::object& before, const json::object& after) {
  const json::object none;
  const auto members = [&none](const json::value* value) -> const json::object& {
    return value != nullptr && value->is_object() ? value->get_object() : none;
  };
  for (const auto& entry : before) {
    auto* there = target.if_contains(entry.key());
    if (there == nullptr || after.contains(entry.key())) continue;
    // What was added to an object inside stays.
    if (there->is_object()) apply_difference(there->get_object(), members(&entry.value()), none);
    if (members(there).empty()) target.stable_erase(entry.key());
  }
  for (const auto& entry : after) {
    const auto* old = before.if_contains(entry.key());
    if (old != nullptr && *old == entry.value()) continue;
    json::value& there = target[entry.key()];
    if (there.is_object() && entry.value().is_object()) {
      apply_difference(there.get_object(), members(old), entry.value().get_object());
    } else {
      there = entry.value();
    }
  }
}

LoadedDocuments load_documents(AgentSetup& setup, const SetupSurroundings& around) {
  const SetupSources sources(setup, around);
  LoadedDocuments loaded;
  for (const SetupDocument& pattern : std::exchange(setup.documents, {})) {
    for (auto& path : sources.expand(pattern.path)) {
      SetupDocument& document = setup.documents.emplace_back(pattern);
      document.path = std::move(path);
      const Path named = sources.outside(document.path);
      if (!present(named) || sources.is_hidden(named)) continue;
      auto content = read_users_document(document, sources);
      if (!content) {
        document.is_unreadable = true;
        loaded.warnings.push_back(
            fmt::format("{} is not copied, so its hooks and rules may not apply: {}", shown(named),
                        content.error().message));
        continue;
      }
      keep_only_keys(*content, document.only);
      keep_this_project(*content, document, resolve(around.working_directory).path);
      for (const auto& pointer : document.drop) {
        if (take_at_pointer(*content, pointer).is_null()) continue;
        add_once(setup.left_out, pointer.substr(pointer.rfind('/') + 1));
      }
      for (const auto& [variable, pointer] : document.adopt) {
        const auto value = take_at_pointer(*content, pointer);
        if (!value.is_string() || value.get_string().empty()) continue;
        if (document.is_doubted) {
          add_once(setup.left_out, variable);
          loaded.doubted[variable] = named;
        } else {
          loaded.adopted[variable] = value.get_string().subview();
        }
      }
      document.users = write_json(*content);
    }
  }
  return loaded;
}

std::vector<std::string> mcp_urls(const AgentSetup& setup) {
  std::vector<std::string> urls;
  for (const SetupDocument& document : setup.documents) {
    if (!document.users || document.is_doubted) continue;
    const json::value content = parse_json(*document.users).value_or(json::value());
    add_mcp_urls(content, urls);
    if (const auto* projects = json_member(content, "projects").if_object()) {
      for (const auto& project : *projects) add_mcp_urls(project.value(), urls);
    }
  }
  std::erase_if(urls, has_key_in_path);
  return urls;
}

bool has_key_in_path(std::string_view url) {
  constexpr std::size_t shortest_key = 20;
  return std::ranges::any_of(split(Url::split(url).path, '/'), [](std::string_view segment) {
    return segment.size() >= shortest_key && !segment.contains("${") && looks_random(segment);
  });
}

}  // namespace postern::view
