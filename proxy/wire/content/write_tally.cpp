#include "proxy/wire/content/write_tally.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/destination.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"

namespace postern {
namespace {

constexpr auto safe_methods = std::to_array<std::string_view>(
    {"GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT", "SEARCH"});

// These take a POST to read, or to ask where a transfer is to go.
bool is_lookup_path(std::string_view path) {
  constexpr auto endings = std::to_array<std::string_view>(
      {"/git-upload-pack", "/git-upload-archive", "/info/lfs/objects/batch",
       "/info/lfs/locks/verify", "/api/oauth/validate"});
  return std::ranges::any_of(endings, [path](auto ending) { return path.ends_with(ending); }) ||
         path.contains("/-/npm/v1/security/") || path.contains("/paths-info/");
}

bool is_mcp_read(std::string_view method) {
  constexpr auto families = std::to_array<std::string_view>(
      {"initialize", "ping", "server", "notifications", "tools", "resources", "prompts",
       "completion", "logging", "subscriptions", "tasks"});
  return is_among(families, split_once(method, '/').first);
}

std::vector<std::string_view> logged_items(std::string_view list) {
  if (list.empty()) return {};
  std::vector<std::string_view> items;
  for (auto end = list.find(", "); end != list.npos; end = list.find(", ")) {
    items.push_back(list.substr(0, end));
    list.remove_prefix(end + 2);
  }
  items.push_back(list);
  return items;
}

// With an override, the one that the origin is likely to act on.
std::string_view effective_method(const CarriedFlow& flow) {
  for (const auto item : logged_items(flow.actions)) {
    const auto [word, method] = split_once(item, ' ');
    if (word == "method" && !is_among(safe_methods, method)) return method;
  }
  return flow.method;
}

std::string shown_host(const CarriedFlow& flow) {
  const auto host = flow.host.contains(':') ? fmt::format("[{}]", flow.host) : flow.host;
  const bool is_usual =
      flow.protocol == "ssh" ? flow.port == 22 : !flow.method.empty() && is_web_port(flow.port);
  return is_usual ? host : fmt::format("{}:{}", host, flow.port);
}

std::string repository_in(std::string_view path) {
  const auto end = std::min(path.find("/info/lfs/"), path.find("/git-receive-pack"));
  return std::string(repository_name(path.substr(0, end)));
}

}  // namespace

void WriteTally::add(const CarriedFlow& flow) {
  if (flow.actions.empty() && !flow.websocket && is_among(safe_methods, flow.method)) return;
  const auto host = shown_host(flow);
  if (flow.method.empty())
    return count({WriteKind::unread, host, "", flow.protocol}, Outcome::taken);

  auto outcome = Outcome::taken;
  if (flow.status >= 500 || (flow.status == 0 && (flow.protocol.empty() || flow.failed))) {
    outcome = Outcome::unconfirmed;
  } else if (flow.status >= 400 || flow.status == 307 || flow.status == 308) {
    outcome = Outcome::refused;
  }
  if (add_actions(flow, host, outcome) || flow.protocol == "postgres") return;
  const std::string method(effective_method(flow));
  if (flow.websocket) {
    if (flow.status > 101) return;
    count({WriteKind::unread, host, "", "websocket", flow.path}, Outcome::taken);
  } else if (is_among(safe_methods, method) || (method == "POST" && is_lookup_path(flow.path))) {
    return;
  } else if (method == "POST" && flow.path.ends_with("/git-receive-pack")) {
    count({WriteKind::push, host, repository_in(flow.path), "push"}, outcome);
  } else if (flow.path.contains("/info/lfs/objects/")) {
    if (method == "PUT") count({WriteKind::push, host, repository_in(flow.path), "lfs"}, outcome);
  } else {
    count({WriteKind::request, host, "", method, flow.path}, outcome);
  }
}

bool WriteTally::add_actions(const CarriedFlow& flow, const std::string& host, Outcome outcome) {
  const auto rejected = logged_items(flow.rejected);
  bool said = false;
  bool more = false;
  std::optional<Written> last;
  for (const auto item : logged_items(flow.actions)) {
    const auto [verb, name] = split_once(item, ' ');
    Written what{WriteKind::push, host, "", std::string(verb), std::string(name)};
    if (verb == "push" || verb == "delete") {
      what.repository = repository_in(flow.path);
    } else if (verb == "mutation" || verb == "tool") {
      what.kind = verb == "tool" ? WriteKind::tool : WriteKind::mutation;
    } else if (verb == "database") {
      what.kind = WriteKind::unread;
      what.verb = flow.protocol;
    } else if (verb == "and" && last) {  // the list was cut
      what = *last;
      what.name.clear();
    } else {
      // A model's work is summed as tokens, but a file stays with its provider.
      more = more || verb == "method" || verb == "and" || item == "lfs upload" ||
             (verb == "request" && !is_mcp_read(name)) ||
             (verb == "call" && flow.path.ends_with("/files"));
      said = said || verb != "body";
      continue;
    }
    said = true;
    last = what;
    const auto own = what.kind == WriteKind::unread ? Outcome::taken : outcome;
    count(std::move(what), is_among(rejected, name) ? Outcome::refused : own);
  }
  return said && !more;
}

void WriteTally::count(Written what, Outcome outcome) {
  for (auto* text : {&what.repository, &what.verb, &what.name}) {
    *text = printable(*text, limits::action_name_bytes);
  }
  std::size_t& entries = entries_.at(static_cast<std::size_t>(what.kind));
  const bool is_full = entries >= limits::written_entries;
  Place place{what.kind, what.host, what.repository, what.verb};
  if (is_full && !places_.contains(place)) {
    what = {what.kind};
    place = {what.kind, "", "", ""};
  }
  auto& names = places_[std::move(place)];
  if ((is_full || names.size() >= limits::written_names) && !names.contains(what.name)) {
    what.name.clear();
  }
  const auto [entry, is_new] = names.try_emplace(what.name, what);
  if (is_new) ++entries;
  ++entry->second.count;
  if (outcome == Outcome::refused) ++entry->second.refused;
  if (outcome == Outcome::unconfirmed) ++entry->second.unconfirmed;
}

std::vector<Written> WriteTally::entries() const {
  std::vector<Written> all;
  for (const auto& place : places_) {
    for (const auto& entry : place.second) all.push_back(entry.second);
  }
  return all;
}

}  // namespace postern
