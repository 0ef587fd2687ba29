#include "sandbox-glue/kubernetes/objects.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern::kubernetes {
namespace {

// That of `status.podIPs[0]`, and one less than that of a managed field's content.
constexpr std::size_t object_depth = 4;

// The API server takes JSON that nests deeper than a parser's stack allows. What lies below `most`
// levels becomes null.
std::string cut_to_depth(std::string_view text, std::size_t most) {
  std::string kept;
  std::size_t depth = 0;
  bool quoted = false;
  bool escaped = false;
  for (const char c : text) {
    if (!quoted && (c == '{' || c == '[') && ++depth == most + 1) kept += "null";
    if (depth <= most) kept += c;
    if (!quoted && (c == '}' || c == ']') && depth > 0) --depth;
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = quoted && !escaped && c == '\\';
  }
  return kept;
}

// Null if it is not there.
const json::value& member_at(const json::value& value,
                             std::initializer_list<std::string_view> path) {
  const json::value* found = &value;
  for (const auto key : path) found = &json_member(*found, key);
  return *found;
}

std::string string_at(const json::value& value, std::initializer_list<std::string_view> path) {
  return from_json<std::string>(member_at(value, path)).value_or("");
}

void add_pod_address(Pod& pod, std::string_view text) {
  const auto address = IpAddress::parse(text);
  if (address) add_once(pod.addresses, *address);
}

}  // namespace

Pod Pod::read(const json::value& object) {
  const auto phase = string_at(object, {"status", "phase"});
  Pod pod{.uid = string_at(object, {"metadata", "uid"}),
          .tenant = string_at(object, {"metadata", "namespace"}),
          .name = string_at(object, {"metadata", "name"}),
          .policy = string_at(object, {"metadata", "labels", policy_label}),
          .host_network = from_json<bool>(member_at(object, {"spec", "hostNetwork"})) == true,
          .deleting = !member_at(object, {"metadata", "deletionTimestamp"}).is_null(),
          .finished = phase == "Succeeded" || phase == "Failed"};
  add_pod_address(pod, string_at(object, {"status", "podIP"}));
  if (const auto* entries = member_at(object, {"status", "podIPs"}).if_array()) {
    for (const auto& entry : *entries) add_pod_address(pod, string_at(entry, {"ip"}));
  }
  return pod;
}

ConfigMap ConfigMap::read(const json::value& object) {
  ConfigMap map{.uid = string_at(object, {"metadata", "uid"}),
                .version = string_at(object, {"metadata", "resourceVersion"})};
  if (auto text = from_json<std::string>(member_at(object, {"data", policy_key}))) {
    map.policy_digest = sha256(*text);
    map.policy = std::move(*text);
  }
  return map;
}

Result<ListPage> ListPage::parse(std::string_view text) {
  auto list = parse_json(cut_to_depth(text, object_depth + 2));
  if (!list) return pass(list);
  ListPage page{.resource_version = string_at(*list, {"metadata", "resourceVersion"}),
                .continuation = string_at(*list, {"metadata", "continue"})};
  if (page.resource_version.empty() || !string_at(*list, {"kind"}).ends_with("List")) {
    return fail("its reply is not a list");
  }
  if (auto* items = list->get_object()["items"].if_array()) page.items = std::move(*items);
  return page;
}

Result<WatchEvent> WatchEvent::parse(std::string_view line) {
  auto event = parse_json(cut_to_depth(line, object_depth + 1));
  if (!event) return pass(event);
  const auto type = string_at(*event, {"type"});
  if (type == "ERROR") {
    if (member_at(*event, {"object", "code"}) == 410) return WatchEvent{Kind::gone};
    return fail("the watch failed: {}", printable(string_at(*event, {"object", "message"}), 300));
  }
  auto version = string_at(*event, {"object", "metadata", "resourceVersion"});
  const bool changed = type == "ADDED" || type == "MODIFIED";
  if (version.empty() || (!changed && type != "DELETED" && type != "BOOKMARK")) {
    return fail("it sent something that is not a watch event");
  }
  const Kind other = type == "DELETED" ? Kind::deleted : Kind::bookmark;
  return WatchEvent{changed ? Kind::changed : other, std::move(event->get_object()["object"]),
                    std::move(version)};
}

std::string status_message(std::string_view text) {
  return printable(string_at(parse_json(text).value_or(nullptr), {"message"}), 300);
}

}  // namespace postern::kubernetes
