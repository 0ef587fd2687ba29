#include "proxy/policy/rule.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Quoted unless every YAML reader takes it as it is between brackets.
std::string as_flow_scalar(std::string_view text) {
  if (!text.empty() && (is_alnum(text.front()) || text.front() == '/') && text.back() != ':' &&
      is_alnum_or("/.-_*%@:~+=", text) && !equals_ignoring_case(text, "null")) {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

// Whether a host reads as itself, both after `--allow` and as an item of a YAML list.
bool stands_bare(std::string_view host) {
  return !host.starts_with('[') && !host.starts_with('-') && host != "null";
}

void append_flow_list(std::string& line, std::string_view key, std::vector<std::string> items) {
  if (items.empty()) return;
  for (auto& item : items) item = as_flow_scalar(item);
  line += fmt::format(", {}: [{}]", key, join(items, ", "));
}

void append_scope(std::string& line, const ActionScope& scope) {
  if (scope.language == Language::postgres) {
    for (const auto& [key, names] : scope.names) append_flow_list(line, key, names);
    return;
  }
  std::string keys;
  auto repos = scope.repos;
  std::ranges::replace(repos, std::string(), std::string("/"));
  append_flow_list(keys, "repos", std::move(repos));
  for (const auto key : scope_keys(scope.language)) {
    const auto found = scope.names.find(std::string(key));
    if (found == scope.names.end()) continue;
    const auto& names = found->second;
    if (names.empty() || (names.size() == 1 && names.front() == every_name)) {
      keys += fmt::format(", {}: {}", key, !names.empty());
    } else {
      append_flow_list(keys, key, names);
    }
  }
  line += fmt::format(", {}: {{{}}}", name_of(scope.language), keys.empty() ? "" : keys.substr(2));
}

bool names_an_upload(const Rule& rule) {
  return is_among(rule.methods, "POST") || is_among(rule.methods, "PUT") ||
         is_among(rule.methods, "PATCH");
}

}  // namespace

Result<HostPattern> HostPattern::parse(std::string_view text) {
  const bool wildcard = text.starts_with("*.");
  const auto rest = text.substr(wildcard ? 2 : 0);
  if (rest.contains('*')) {
    return fail("'{}' is not a host pattern: `*` stands only at the start, as in *.example.com",
                printable(text, 256));
  }
  const auto colon = rest.rfind(':');
  const auto dash = rest.find('-', colon);
  const auto ports = rest.substr(colon + 1);
  auto authority = Authority::parse(rest.substr(0, dash));
  std::optional<PortRange> port = authority ? authority->port : std::nullopt;
  if (dash != std::string_view::npos) {
    const auto [from, to] = split_once(ports, '-');
    const auto first = parse_integer<std::uint16_t>(from).value_or(0);
    const auto last = parse_integer<std::uint16_t>(to).value_or(0);
    if (first == 0 || last < first) {
      return fail("'{}' is not a range of ports; write the lower first, as in 1024-65535",
                  printable(ports, 32));
    }
    port = PortRange(first, last);
  }
  if (!authority) return pass(authority);
  if (wildcard && authority->host.name() == nullptr) {
    return fail("'{}' is not a host pattern: `*.` goes before a name, not an address",
                printable(text, 256));
  }
  return HostPattern{std::move(authority->host), wildcard, port};
}

std::string HostPattern::to_string() const {
  std::string text = wildcard ? "*." + host.to_authority() : host.to_authority();
  if (port) text += ":" + port->to_string();
  return text;
}

bool is_request_rule(const Rule& rule) {
  return !rule.methods.empty() || !rule.paths.empty() || rule.websocket.has_value() ||
         rule.actions.has_value() || rule.body.has_value();
}

bool allows_websocket(const Rule& rule) {
  if (rule.actions && !has_llm(rule)) return false;
  if (rule.websocket) return *rule.websocket;
  return rule.methods.empty() || (is_among(rule.methods, "GET") && names_an_upload(rule));
}

bool allows_body(const Rule& rule) {
  // The reader of each language refuses such a body itself.
  return rule.body.value_or(rule.actions || rule.methods.empty() || names_an_upload(rule));
}

bool is_listable_method(std::string_view method) {
  return !method.empty() && method != "ANY" && method != "ALL" &&
         std::ranges::all_of(method, [](char c) {
           return (c >= 'A' && c <= 'Z') || is_digit(c) || c == '-' || c == '_';
         });
}

bool is_reading_method(std::string_view method) {
  return equals_ignoring_case(method, "GET") || equals_ignoring_case(method, "HEAD") ||
         equals_ignoring_case(method, "OPTIONS");
}

std::string_view name_of(Protocol protocol) {
  return protocol_names.at(static_cast<std::size_t>(protocol));
}

HostPattern pattern_for(const Destination& destination) {
  HostPattern pattern{destination.host};
  if (!is_web_port(destination.port)) pattern.port = destination.port;
  return pattern;
}

std::string describe(const Rule& rule) {
  auto host = rule.host.to_string();
  if (rule.protocol == Protocol::http && !is_request_rule(rule) && rule.addresses.empty() &&
      stands_bare(host)) {
    return host;
  }
  std::string line = "{host: " + as_flow_scalar(host);
  if (rule.protocol != Protocol::http)
    line += fmt::format(", protocol: {}", name_of(rule.protocol));
  append_flow_list(line, "methods", rule.methods);
  append_flow_list(line, "paths", rule.paths);
  if (rule.websocket) line += fmt::format(", websocket: {}", *rule.websocket);
  if (rule.body) line += fmt::format(", body: {}", *rule.body);
  if (rule.actions) append_scope(line, *rule.actions);
  std::vector<std::string> ranges;
  ranges.reserve(rule.addresses.size());
  for (const Cidr& range : rule.addresses) ranges.push_back(range.to_string());
  append_flow_list(line, "addresses", std::move(ranges));
  return line + '}';
}

std::vector<std::string> describe_each(const std::vector<Rule>& rules) {
  std::vector<std::string> texts;
  texts.reserve(rules.size());
  for (const Rule& rule : rules) texts.push_back(describe(rule));
  return texts;
}

}  // namespace postern
