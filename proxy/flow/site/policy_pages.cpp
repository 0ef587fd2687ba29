#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/site/pages.hpp"
#include "proxy/net/http/http1_io.hpp"
#include "proxy/policy/ceiling/excess.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "proxy/session/stated_reason.hpp"

namespace postern {
namespace {

constexpr std::size_t ask_form_bytes = 4096;
constexpr std::string_view ask_usage =
    "curl http://postern.internal/ask -d host=example.com -d 'reason=why the task needs it'";

struct HostWish {
  Destination destination;
  std::string reason;
};

OwnReply internal_json_reply(const json::value& value) {
  return {write_json(value) + "\n", "application/json"};
}

std::string ask_form_field(const UrlQuery& form, std::string_view name) {
  const auto values = form.all(name);
  return values.empty() ? "" : std::string(trim(values.front()));
}

Result<HostWish> parse_host_wish(const UrlQuery& form) {
  const auto host = ask_form_field(form, "host");
  auto reason = ask_form_field(form, "reason");
  if (host.empty() || reason.empty()) return fail("give a `host` and a `reason`");
  if (reason.size() > stated_reason_bytes) {
    return fail("the reason is over {} bytes", stated_reason_bytes);
  }
  if (mentions_placeholder(host + reason)) {
    return fail("a question must not hold a credential's placeholder");
  }
  auto authority = Authority::parse(host);
  if (!authority) return fail("`host` takes NAME or NAME:PORT: {}", authority.error().message);
  Destination destination{std::move(authority->host), authority->port.value_or(https_port)};
  if (is_internal_site(destination)) return fail("this site needs no rule");
  return HostWish{std::move(destination), std::move(reason)};
}

// The query and the body, as one form.
Task<Result<HostWish>> read_host_wish(ClientExchange& client) {
  const RequestHead& request = client.request();
  const auto query = request.target.contains('?') ? std::string(request.query()) + "&" : "";
  if (query.size() <= ask_form_bytes) {
    const auto body = co_await read_whole_body(client, ask_form_bytes - query.size());
    if (!body) co_return fail("the form could not be read");
    if (*body) co_return parse_host_wish(UrlQuery(query + **body));
  }
  co_return fail("the form is over {} bytes", ask_form_bytes);
}

OwnReply reply_to_refused_wish(const Refusal& refusal) {
  return {.body = fmt::format("{}: {}\n", code_of(refusal.reason), printable(refusal.detail)),
          .status = http_status_of(refusal.reason)};
}

// How things stand for the next request. Nothing if the host is unlisted and could be asked for.
std::optional<OwnReply> standing_of_wish(const Session& session, const Destination& wished) {
  auto decision = session.decide({wished});
  if (std::holds_alternative<Inspect>(decision)) decision = session.decide({wished, "GET", "/"});
  if (const auto* refusal = std::get_if<Refusal>(&decision)) return reply_to_refused_wish(*refusal);
  if (const auto* grant = std::get_if<Grant>(&decision)) {
    return OwnReply{fmt::format("{}: {}\n", code_of(grant->reason()),
                                grant->rule().empty() ? wished.to_string() : grant->rule())};
  }
  const auto& rule = std::get<Ask>(decision).ask_rule;
  if (rule.empty()) return std::nullopt;
  return OwnReply{
      .body = fmt::format("ask: the rule {} asks about each request, so send that.\n", rule),
      .status = 409};
}

}  // namespace

Task<OwnReply> rules_page(InternalRequest request) {
  const Session& session = request.connection.session();
  const PolicySettings& settings = session.policy().settings();
  const char* unlisted = boost::describe::enum_to_string(settings.unlisted, "");
  json::object document;
  document["unlisted"] = unlisted;
  std::string text = fmt::format(
      "# Deny beats ask, and ask beats allow. Answers to questions are not listed.\nunlisted: {}\n",
      unlisted);
  const auto add = [&](std::string_view key, RuleList list) {
    json::array lines;
    std::string items;
    for (const auto* rules : rule_lists(settings, list)) {
      for (const Rule& rule : *rules) {
        lines.emplace_back(describe(rule));
        items += fmt::format("  - {}\n", describe(rule));
      }
    }
    text += fmt::format("{}:{}\n{}", key, lines.empty() ? " []" : "", items);
    document[key] = std::move(lines);
  };
  add("allow", RuleList::allow);
  add("ask", RuleList::ask);
  add("deny", RuleList::deny);
  json::array deny_lists;
  for (const auto& list : deny_lists_of(settings)) {
    deny_lists.push_back(json::object{{"name", list.name}, {"hosts", list.hosts}});
    text += fmt::format("# Denied too: the list {} (hosts: {})\n", list.name, list.hosts);
  }
  if (!deny_lists.empty()) document["deny_lists"] = std::move(deny_lists);
  // A ceiling may name the hosts of other tenants, so its rules are not shown.
  if (!settings.ceilings.empty()) text += "# A ceiling bounds all of this, and every answer.\n";
  json::array warnings;
  for (const auto& warning : ceiling_warnings(settings)) {
    warnings.emplace_back(warning.text);
    text += fmt::format("# {}\n", warning.text);
  }
  if (!settings.ceilings.empty()) document["ceiling"] = json::object{{"warnings", warnings}};
  if (request.has_parameter("json")) co_return internal_json_reply(document);
  if (settings.unlisted == Unlisted::ask)
    text += fmt::format("# For another host: {}\n", ask_usage);
  co_return OwnReply{std::move(text)};
}

Task<OwnReply> denials_page(InternalRequest request) {
  auto denials = request.connection.session().summary().blocked;
  std::ranges::reverse(denials);
  if (request.has_parameter("json")) co_return internal_json_reply(to_json(denials));
  OwnReply reply{denials.empty() ? "Nothing has been refused.\n" : ""};
  for (const Blocked& denial : denials) {
    reply.body += fmt::format("{} {} ({}x): {}\n",
                              denial.destination.empty() ? "(no host)" : denial.destination,
                              denial.reason, denial.count, denial.detail);
    if (!denial.suggestion.empty()) reply.body += fmt::format("  needs: {}\n", denial.suggestion);
  }
  co_return reply;
}

Task<OwnReply> ask_page(InternalRequest request) {
  auto read = co_await within(limits::handshake_time, read_host_wish(request.client));
  Result<HostWish> wish = fail("the form did not arrive in time");
  if (read) wish = std::move(*read);
  const Session& session = request.connection.session();
  const auto words =
      wish ? wish->destination.to_string() + " " + wish->reason : wish.error().message;
  if (auto clean = session.workspace().check_name(words); !clean) {
    Flow leak = request.connection.begin_request(std::nullopt);
    co_return reply_to_refused_wish(leak.refuse(std::move(clean.error())));
  }
  if (!wish) {
    co_return OwnReply{.body = fmt::format("bad_request: {}\nAsk like this: {}\n",
                                           wish.error().message, ask_usage),
                       .status = 400};
  }
  if (auto known = standing_of_wish(session, wish->destination)) co_return std::move(*known);

  // This flow is never logged, so its grant leads nowhere.
  Flow flow = request.connection.begin_request(
      Attempt{wish->destination, "GET", path_stating(wish->reason)});
  const auto answered = co_await flow.decide_or_ask(request.client.lost_interest());
  if (!answered) co_return reply_to_refused_wish(answered.error());
  if (auto known = standing_of_wish(session, wish->destination)) co_return std::move(*known);
  co_return OwnReply{
      .body =
          "ask: the answer was `once`, which covers no later request. Send the request, and "
          "it will be asked about.\n",
      .status = 409};
}

}  // namespace postern
