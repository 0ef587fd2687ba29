
#include "app/config/sections.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/rule.hpp"
#include "proxy/wire/postgres/startup.hpp"

namespace postern {
namespace {

// A URL that names only a host stands for that host. Any other gets the rule to write, without its
// password or query.
Result<HostPattern> parse_pasted_url(std::string_view text) {
  const Url url = Url::split(text);
  const auto scheme = to_lower(url.scheme.value_or("https"));
  auto host = HostPattern::parse(url.authority);
  if (!host) return fail("this is neither a host nor a URL; write a name such as example.com");

  Rule rule{*host};
  if (scheme != "http" && scheme != "https" && scheme != "ws" && scheme != "wss") {
    return fail(
        "a rule takes a host, and this URL is not HTTP; write {{host: \"{}{}\", protocol: tcp}}",
        host->to_string(), host->port ? "" : ":PORT");
  }
  if (url.login) return fail("a rule takes no user name or password; write {}", describe(rule));
  if (url.is_bare()) return host;
  std::string path(url.path);
  if (path.ends_with("/*")) path += '*';
  if (path.ends_with('/')) path += "**";
  if (path == "/**" || !check_path_pattern(path)) {
    return fail("a rule takes a host, not a URL; write {}", describe(rule));
  }
  Rule narrow = rule;
  narrow.paths = {path};
  return fail("a rule takes a host, not a URL; write {} for the whole host, or {}", describe(rule),
              describe(narrow));
}

Result<HostPattern> parse_written_host(std::string_view text) {
  text = trim(text);
  const auto shown = printable(text, 256);
  if (text == "*" || text == "**" || text.starts_with("*:")) {
    return fail(
        "no rule names every host; set `unlisted` to deny, or to learn to allow public ones");
  }
  if (text.contains("\xe2\x80\x9c") || text.contains("\xe2\x80\x98")) {
    return fail("this host is in curly quotes; use straight ones (\") or none");
  }
  if (text.contains('/') && Cidr::parse(text)) {
    return fail(
        "'{}' is a range, and a rule names one host; to let names reach the range, put it "
        "under the rule's `addresses` or `network.private`",
        shown);
  }
  if (text.find_first_of("/@?#") != std::string_view::npos) return parse_pasted_url(text);
  if (text.find_first_of(", \t\n") != std::string_view::npos) {
    return fail("'{}' is not one host; give each its own `- ` line or flag, or write [a, b]",
                shown);
  }
  if (text.starts_with('.') || text.starts_with("**.")) {
    const auto name = shown.substr(shown.find('.') + 1);
    return fail("'{}' is not a host; write \"*.{}\" for the names below, and {} for itself", shown,
                name, name);
  }
  if (const auto address = IpAddress::parse(text)) return HostPattern{Host(*address)};
  return HostPattern::parse(text);
}

// An empty list would mean every method or path, which is the opposite of how it reads.
std::vector<const YamlNode*> condition_items(ConfigReader& reader, const YamlNode* node) {
  auto items = ConfigReader::items(node);
  if (node != nullptr && items.empty()) {
    reader.error(*node, "`{0}` is empty; list some, or remove the key to mean all {0}", node->key);
  }
  return items;
}

std::vector<std::string> read_methods(ConfigReader& reader, const YamlNode* node) {
  static const Words usual{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"};
  std::vector<std::string> methods;
  for (const auto* item : condition_items(reader, node)) {
    const auto written = reader.text(*item);
    for (const auto piece : split(written, ',')) {
      auto method = to_upper(trim(piece));
      if (method == "*" || method == "ANY" || method == "ALL") {
        reader.error(*item, "'{}' is not a method; remove `methods` to mean all of them", method);
      } else if (!is_listable_method(method)) {
        reader.error(*item, "'{}' is not a method; write a list such as [GET, HEAD]",
                     printable(piece, 80));
      } else if (!is_among(usual, method)) {
        const auto advice = advise_word(method, usual);
        if (advice.ends_with('?')) {
          reader.warn(*item, fmt::format("{} is an unusual method; {}", method, advice));
        }
      }
      methods.push_back(std::move(method));
    }
  }
  return methods;
}

std::vector<std::string> read_paths(ConfigReader& reader, const YamlNode* node) {
  std::vector<std::string> paths;
  for (const auto* item : condition_items(reader, node)) {
    paths.push_back(reader.text(*item));
    if (const auto valid = check_path_pattern(paths.back()); !valid) {
      reader.error_at(*item, valid.error().message);
    }
  }
  return paths;
}

// The key implies the protocol, which a deny rule could not name otherwise.
void read_databases(ConfigReader& reader, const YamlNode& node, RuleList list, Rule& rule) {
  const auto* databases = node.find("databases");
  if (databases == nullptr) return;
  if (list == RuleList::credential) {
    reader.error(*databases, "a credential's hosts take no `databases`; put it on the allow rule");
  } else if (node.find("protocol") != nullptr && rule.protocol != Protocol::postgres) {
    reader.error(*databases, "`databases` needs `protocol: postgres`");
  }
  rule.protocol = Protocol::postgres;
  auto& names = rule.actions.emplace(Language::postgres).names["databases"];
  for (const auto* item : condition_items(reader, databases)) {
    auto name = replace_all(names.emplace_back(reader.text(*item)), "*", "");
    const auto plain = percent_decode(name);
    if (names.back().empty() || postgres::database_action(plain).name != name) {
      reader.error(*item, "'{}' is not one database; write a list, and %20 for a blank",
                   printable(names.back(), 200));
    } else if (plain.size() > postgres::name_bytes) {
      reader.error(*item, "a database's name has at most {} bytes", postgres::name_bytes);
    }
  }
}

void check_login_rule(ConfigReader& reader, const YamlNode& node, const Rule& rule) {
  const bool is_ssh = rule.protocol == Protocol::ssh;
  if (!rule.host.port) {
    reader.error(node, "`protocol: {}` needs a port, as in {}:{}", name_of(rule.protocol),
                 rule.host.to_string(), is_ssh ? 22 : 5432);
  } else if (rule.host.has_port_range()) {
    reader.error(node, "`protocol: {}` takes one port, not a range", name_of(rule.protocol));
  }
  for (const std::string_view key :
       {"methods", "paths", "websocket", "body", "git", "graphql", "mcp", "llm"}) {
    const auto* found = node.find(key);
    if (found == nullptr || (is_ssh && key == "git")) continue;
    reader.error(*found, "`{}` means nothing to `protocol: {}`; remove it", key,
                 name_of(rule.protocol));
  }
}

void check_rule_fits(ConfigReader& reader, const YamlNode& node, const Rule& rule, RuleList list) {
  if (rule.host.has_port_range() && list == RuleList::credential) {
    reader.error(node, "a credential's host takes one port, not a range; list each");
  }
  if (!rule.addresses.empty() && list != RuleList::allow) {
    reader.error(*node.find("addresses"), "only an allow rule opens `addresses`; move them to one");
  }
  if (rule.websocket && (list == RuleList::deny || list == RuleList::ask)) {
    reader.error(*node.find("websocket"),
                 "a deny or ask rule on GET or POST already covers WebSockets; to refuse them "
                 "alone, put `websocket: false` on the allow rule");
  }
  if (rule.body && (list == RuleList::deny || list == RuleList::ask)) {
    reader.error(*node.find("body"),
                 "a deny or ask rule on POST already covers a GET with a body; to refuse those "
                 "alone, put `body: false` on the allow rule");
  }
  if (node.find("databases") != nullptr) return check_login_rule(reader, node, rule);
  if (rule.protocol == Protocol::http) return;
  const YamlNode& protocol = *node.find("protocol");
  if (list == RuleList::deny) {
    reader.error(protocol, "a deny rule covers every protocol; remove `protocol`");
  } else if (list == RuleList::credential) {
    reader.error(protocol, "a credential's hosts are always inspected; remove `protocol`");
  } else if (has_login(rule.protocol)) {
    check_login_rule(reader, node, rule);
  } else if (is_request_rule(rule)) {
    const auto* unseen = rule.body ? "bodies" : "`methods` and `paths`";
    reader.error(protocol,
                 "`protocol: {}` is not inspected, so {} can't be seen; remove them or `protocol`",
                 name_of(rule.protocol), rule.websocket ? "WebSockets" : unseen);
  }
}

}  // namespace

std::optional<Rule> read_rule(ConfigReader& reader, const YamlNode& node, RuleList list) {
  const YamlNode* host_node = &node;
  if (node.kind == YamlNode::Kind::map) {
    reader.expect_keys(node, "a rule",
                       {"host", "protocol", "methods", "paths", "websocket", "body", "git",
                        "graphql", "mcp", "llm", "databases", "addresses"});
    host_node = reader.required(node, "host", "example.com");
  }
  if (reader.failed()) return std::nullopt;
  if (host_node->kind == YamlNode::Kind::list) {
    reader.error(*host_node,
                 "a rule names one host; write a rule for each, and put an IPv6 address in quotes");
  }
  const auto written = reader.text(*host_node);
  // A name may begin with a dash, but on its own that is nearly always a slip.
  if (host_node == &node && trim(written).starts_with('-')) {
    reader.error(node, "'{}' is not a host; put a space after the dash", printable(written, 256));
    return std::nullopt;
  }
  auto host = reader.take(*host_node, parse_written_host(written));
  if (!host) return std::nullopt;

  Rule rule{.host = std::move(*host), .source = reader.source_of(node)};
  if (const auto* protocol = node.find("protocol")) {
    if (equals_ignoring_case(protocol->text, "https")) {
      reader.error(*protocol, "`protocol: http`, the default, covers HTTPS too; remove `protocol`");
    }
    rule.protocol = static_cast<Protocol>(
        reader.choice(*protocol, {protocol_names.begin(), protocol_names.end()}));
  }
  rule.methods = read_methods(reader, node.find("methods"));
  rule.paths = read_paths(reader, node.find("paths"));
  if (const auto* websocket = node.find("websocket")) rule.websocket = reader.boolean(*websocket);
  if (const auto* body = node.find("body")) rule.body = reader.boolean(*body);
  rule.actions = read_action_scope(reader, node, list);
  read_databases(reader, node, list, rule);
  rule.addresses = reader.parsed_items<Cidr>(node.find("addresses"));
  check_rule_fits(reader, node, rule, list);
  if (reader.failed()) return std::nullopt;
  return rule;
}

std::vector<Rule> read_rules(ConfigReader& reader, const YamlNode* node, RuleList list) {
  std::vector<Rule> rules;
  for (const auto* item : ConfigReader::items(node)) {
    if (auto rule = read_rule(reader, *item, list)) rules.push_back(std::move(*rule));
  }
  return rules;
}

Result<Rule> parse_rule_for(RuleList list, std::string_view text, std::string_view source) {
  auto reader = ConfigReader::for_flag(source);
  text = trim(text);
  if (text.empty()) return fail("{}: the rule is empty; write a host such as example.com", source);
  const bool is_yaml = text.starts_with('{') || text.starts_with('"') || text.starts_with("host: ");
  const YamlNode node = is_yaml
                            ? reader.parse(text)
                            : YamlNode{.kind = YamlNode::Kind::scalar, .text = std::string(text)};
  auto rule = read_rule(reader, node, list);
  if (auto read = reader.finish(); !read) return pass(read);
  return std::move(*rule);
}

Result<Rule> parse_rule(std::string_view text, std::string_view source) {
  return parse_rule_for(RuleList::allow, text, source);
}

}  // namespace postern
