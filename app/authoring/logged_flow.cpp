#include "app/authoring/logged_flow.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/llm/route.hpp"

namespace postern {
namespace {

// Undoes `printable`.
std::string unescape_logged(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto code = text.starts_with("\\x") && text.size() >= 4
                          ? parse_integer<unsigned char>(text.substr(2, 2), 16)
                          : std::nullopt;
    const bool escaped = code && (*code < ' ' || *code > '~');
    bytes += escaped ? static_cast<char>(*code) : text.front();
    text.remove_prefix(escaped ? 4 : 1);
  }
  return bytes;
}

void read_logged_actions(const RecordView& record, LoggedFlow& flow) {
  const std::string text = record.text("actions");
  Content content{Language::git, record.text("repository")};
  for (std::string_view rest = text; !rest.empty();) {
    const auto item = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(rest.size(), item.size() + 2));
    if (item.starts_with("method ")) {
      flow.attempt.method_overrides.emplace_back(item.substr(item.find(' ') + 1));
    } else if (item == body_action) {
      flow.attempt.body = true;
    } else if (auto action = Action::parse(unescape_logged(item))) {
      content.language = language_of(action->verb);
      content.actions.push_back(std::move(*action));
    } else {
      flow.actions_are_cut = true;
    }
  }
  if (!content.actions.empty()) {
    flow.attempt.content = std::make_shared<const Content>(std::move(content));
  }
}

std::optional<LoggedFlow> read_logged_flow(const RecordView& record) {
  auto host = Host::parse(record.text("host"));
  const auto port = record.number("port");
  const auto reason = reason_from_code(record.text("reason"));
  if (!host || !reason || port == 0 || port > UINT16_MAX) return std::nullopt;
  const auto path = record.text("path");
  LoggedFlow flow{.attempt = {.destination = {std::move(*host), static_cast<std::uint16_t>(port)},
                              .method = record.text("method"),
                              .path = unescape_logged(path),
                              .websocket = record.flag("websocket"),
                              .via = record.text("via"),
                              .record_type = record.text("record_type")},
                  .id = record.text("id"),
                  .reason = *reason,
                  .path_is_cut = path.size() >= limits::logged_path_bytes && path.ends_with("..."),
                  .was_captured = record.text("intake") == "capture",
                  .was_unreadable = record.text("detail").starts_with("a rule must read this"),
                  .suggestion = record.text("suggestion")};
  flow.attempt.plaintext =
      !flow.is_tunnel() && (record.text("intake") == "proxy" || port == http_port);
  for (std::size_t at = 1; at < protocol_names.size(); ++at) {
    const auto name = protocol_names.at(at);
    if (record.text("protocol") == name ||
        flow.suggestion.contains(fmt::format("protocol: {}", name))) {
      flow.protocol = static_cast<Protocol>(at);
    }
  }
  if (has_login(flow.protocol) && !flow.is_tunnel()) flow.attempt.protocol = flow.protocol;
  const auto credentials = record.text("credential");
  for (const auto name : split(credentials, ',')) {
    if (!name.empty()) flow.credentials.emplace_back(name);
  }
  read_logged_actions(record, flow);
  return flow;
}

// A fetch shows in its path. The log has no query, so the first request of a push looks the same,
// but its second does not.
std::shared_ptr<const Content> content_from_git_path(const Attempt& attempt) {
  const auto* query = attempt.path.ends_with("/info/refs") ? "?service=git-upload-pack" : "";
  const auto endpoint = read_git_endpoint(attempt.method, attempt.path + query);
  if (!endpoint || endpoint->body != GitEndpoint::Body::unread) return nullptr;
  Content content{Language::git, endpoint->repository, {endpoint->action}};
  return std::make_shared<const Content>(std::move(content));
}

Rejudged rejudge_address(const LoggedFlow& flow, const Grant& grant,
                         const NetworkSettings& network) {
  auto addresses = known_addresses(flow.attempt.destination.host, network);
  if (addresses.empty() && flow.address) addresses.push_back(*flow.address);
  const bool closed = addresses.empty() ? flow.reason == Reason::private_address
                                        : !check_addresses(grant, addresses, network);
  if (closed) return {Ruling::deny, std::string(code_of(Reason::private_address))};
  return {Ruling::allow, grant.rule().empty() ? "unlisted: learn" : grant.rule()};
}

Rejudged ruling_from(const Decision& decision, const LoggedFlow& flow,
                     const NetworkSettings& network) {
  if (const auto* grant = std::get_if<Grant>(&decision)) {
    return rejudge_address(flow, *grant, network);
  }
  if (const auto* ask = std::get_if<Ask>(&decision)) {
    return {Ruling::ask, ask->ask_rule.empty() ? "unlisted: ask" : ask->ask_rule};
  }
  const auto& refusal = std::get<Refusal>(decision);
  return {Ruling::deny, fmt::format("{}{}{}", code_of(refusal.reason),
                                    refusal.rule.empty() ? "" : ": ", refusal.rule)};
}

Rejudged rejudge_tunnel(const LoggedFlow& flow, const Decision& connection, const Policy& policy,
                        const NetworkSettings& network) {
  Rejudged mismatch{Ruling::deny, std::string(code_of(Reason::protocol_mismatch))};
  if (const auto* grant = std::get_if<Grant>(&connection);
      grant != nullptr && grant->protocol() == Protocol::tls && flow.protocol == Protocol::tcp) {
    return flow.was_allowed() ? Rejudged{Ruling::unknown, "the log does not say if it was TLS"}
                              : mismatch;
  }
  if (!std::holds_alternative<Inspect>(connection)) return ruling_from(connection, flow, network);
  if (const auto taken = std::get<Inspect>(connection).protocol;
      has_login(taken) && (flow.was_allowed() || flow.protocol == taken)) {
    return {Ruling::inspect,
            fmt::format("only {} would pass, and each use would be judged", name_of(taken))};
  }
  if (!flow.was_allowed()) {
    if (flow.reason == Reason::protocol_mismatch || flow.protocol != Protocol::http)
      return mismatch;
    const auto request = policy.decide({flow.attempt.destination, "GET", "/"}, Answers());
    const auto* ask = std::get_if<Ask>(&request);
    if (ask != nullptr && ask->ask_rule.empty()) return ruling_from(request, flow, network);
  }
  return {Ruling::inspect, "only HTTP would pass, and each request would be judged"};
}

bool has_path_rule_for(const PolicySettings& settings, const Destination& destination) {
  const auto applies = [&destination](const Rule& rule) {
    if (rule.paths.empty()) return false;
    Rule on_its_port{rule.host};
    on_its_port.host.port = rule.host.port.value_or(destination.port);
    return allows_destination(on_its_port, destination);
  };
  return std::ranges::any_of(settings.allow, applies) ||
         std::ranges::any_of(settings.ask, applies) || std::ranges::any_of(settings.deny, applies);
}

}  // namespace

Result<std::uint64_t> for_each_logged_flow(AuditIndex& index, const AuditFilter& filter,
                                           const std::function<void(LoggedFlow)>& visit) {
  // A `close` has the address, and few of the fields that filters match.
  const AuditFilter wide{.sessions = filter.sessions,
                         .labels = filter.labels,
                         .events = {"request", "tunnel", "close"},
                         .since = filter.since,
                         .until = filter.until};
  AuditFilter narrow = filter;
  narrow.labels.clear();
  narrow.addresses.clear();
  AuditMatcher matcher(std::move(narrow));
  const auto finish = [&](LoggedFlow flow) {
    const auto reached = flow.address ? flow.address->to_string() : "";
    if (filter.addresses.empty() || is_among(filter.addresses, reached)) {
      visit(std::move(flow));
    }
  };
  std::map<std::string, LoggedFlow> open;
  std::uint64_t others = 0;
  const auto take = [&](const RecordView& record) {
    if (!record.is_decision()) {
      if (auto closed = open.extract(record.text("id"))) {
        if (const auto address = IpAddress::parse(record.text("address"))) {
          closed.mapped().address = *address;
        }
        if (auto name = Hostname::parse(record.text("stand_in"))) closed.mapped().full_name = *name;
        finish(std::move(closed.mapped()));
      }
    } else if (matcher.matches(record)) {
      auto flow = read_logged_flow(record);
      if (!flow) {
        ++others;
      } else if (flow->was_allowed() && !open.contains(flow->id)) {
        open.emplace(record.text("id"), std::move(*flow));
      } else {
        finish(std::move(*flow));
      }
    }
    return true;
  };
  auto read = index.for_each(wide, {.limit = 0, .newest_first = false}, take);
  if (!read) return pass(read);
  for (auto& entry : open) finish(std::move(entry.second));
  return others;
}

std::shared_ptr<const Content> content_from_llm_path(const Attempt& attempt) {
  Content content{Language::llm};
  auto route =
      read_llm_route({.method = attempt.method, .target = attempt.path}, attempt.websocket);
  if (!route) {
    content.fault = std::move(route.error());
  } else if (const auto& known = *route) {
    content.actions.push_back(known->model.empty() ? Action{Verb::call}
                                                   : Action{Verb::model, known->model});
  }
  return std::make_shared<const Content>(std::move(content));
}

std::vector<IpAddress> known_addresses(const Host& host, const NetworkSettings& network) {
  if (host.address() != nullptr) return {*host.address()};
  const auto fixed = network.hosts.find(host.to_string());
  return fixed == network.hosts.end() ? std::vector<IpAddress>() : fixed->second;
}

Verdict<> check_addresses(const Grant& grant, const std::vector<IpAddress>& addresses,
                          const NetworkSettings& network) {
  Verdict<> verdict;
  for (const auto& address : addresses) {
    verdict = check_address(
        grant, address,
        {.private_ranges = network.private_ranges, .closed_ranges = network.closed_ranges});
    if (verdict) break;
  }
  return verdict;
}

std::string_view name_of(Ruling ruling) {
  constexpr auto names =
      std::to_array<std::string_view>({"deny", "ask", "inspect", "allow", "unknown"});
  return names.at(static_cast<std::size_t>(ruling));
}

std::optional<Ruling> logged_ruling(const LoggedFlow& flow) {
  switch (flow.reason) {
    case Reason::allowed:
    case Reason::learned:
      return Ruling::allow;
    case Reason::approved:
    case Reason::prompt_denied:
    case Reason::prompt_timeout:
    case Reason::prompt_withdrawn:
    case Reason::no_approver:
      return Ruling::ask;
    case Reason::not_allowed:
    case Reason::denied_by_rule:
    case Reason::above_ceiling:
    case Reason::ambiguous_path:
    case Reason::protocol_mismatch:
    case Reason::private_address:
      return Ruling::deny;
    default:
      return std::nullopt;
  }
}

Rejudged rejudge(const LoggedFlow& flow, const Policy& policy, const NetworkSettings& network) {
  const Answers none;
  if (!flow.attempt.record_type.empty()) {
    return ruling_from(policy.decide(flow.attempt, none), flow, network);
  }
  const auto connection = policy.decide({flow.attempt.destination}, none);
  if (flow.is_tunnel()) return rejudge_tunnel(flow, connection, policy, network);
  if (!std::holds_alternative<Inspect>(connection) && !flow.attempt.plaintext) {
    return ruling_from(connection, flow, network);
  }
  if (flow.attempt.protocol == Protocol::postgres) {
    return ruling_from(policy.decide(flow.attempt, none), flow, network);
  }
  if (flow.path_is_cut && has_path_rule_for(policy.settings(), flow.attempt.destination)) {
    return {Ruling::unknown, "the log has only the start of its path"};
  }
  Attempt attempt = flow.attempt;
  const auto language = policy.language_to_read(attempt);
  if (attempt.content && (language != attempt.content->language || flow.actions_are_cut)) {
    attempt.content.reset();
  }
  if (!attempt.content && language == Language::git && !flow.was_unreadable) {
    attempt.content = content_from_git_path(attempt);
  }
  if (!attempt.content && language == Language::llm && !flow.was_unreadable &&
      attempt.via.empty()) {
    attempt.content = content_from_llm_path(attempt);
  }
  const auto decision = policy.decide(attempt, none);
  const auto* refusal = std::get_if<Refusal>(&decision);
  if (language && !attempt.content && !flow.was_unreadable && refusal != nullptr &&
      (refusal->reason == Reason::not_allowed || refusal->reason == Reason::above_ceiling)) {
    return {Ruling::unknown, fmt::format("a `{}` rule needs its body, and the log does not say "
                                         "all that it did",
                                         name_of(*language))};
  }
  return ruling_from(decision, flow, network);
}

}  // namespace postern
