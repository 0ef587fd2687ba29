#include <algorithm>

#include "app/commands/session/create.hpp"
#include "app/commands/session/found.hpp"
#include "app/control/request_parts.hpp"
#include "app/output/tokens.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {
namespace {

struct SessionOptions {
  std::string name;
  std::string rule;
  std::optional<std::string> tenant;
  std::optional<std::string> state;
  std::vector<std::string> labels;
  bool json = false;
};

using SessionTask = Task<int> (*)(const FoundSession&, const SessionOptions&);

Task<int> with_session(const StateDirectory& state, const SessionOptions& options,
                       SessionTask task) {
  const auto found = co_await find_session(state, options.name);
  if (!found) co_return report(found.error(), exit_failure);
  co_return co_await task(*found, options);
}

int print_sessions(const std::vector<api::Session>& sessions) {
  if (sessions.empty()) return report(0, "there are no sessions");
  Table rows{{"NAME", "ID", "MODE", "PID", "STARTED", "STATE"}};
  for (const auto& session : sessions) {
    rows.push_back({printable(session.name), session.id, session.mode, std::to_string(session.pid),
                    session.started, session.state});
  }
  return print_output(format_table(rows));
}

Task<int> list_sessions(const StateDirectory& state, const SessionOptions& options) {
  const auto labels = parse_label_flags(options.labels);
  if (!labels) co_return report(labels.error(), exit_usage);
  const std::string query = SessionListQuery{options.tenant, *labels, options.state}.to_query();
  if (const auto read = SessionListQuery::read(UrlQuery(query)); !read)
    co_return report(exit_usage, "--{}", read.error().message);
  std::string route = query.empty() ? "/v1/sessions" : "/v1/sessions?" + query;
  const auto gathered = co_await gather<api::Session>(state, std::move(route));
  auto sessions = gathered.values();
  std::ranges::sort(sessions, {}, &api::Session::started);
  const int printed = options.json ? print_json(to_json(sessions)) : print_sessions(sessions);
  co_return std::max(printed, report_unreached(gathered.failures));
}

std::string format_session(const api::Session& session, const api::Policy& policy,
                           const api::Usage& usage) {
  Table rows;
  const auto add = [&rows](std::string_view label, std::string_view value) {
    if (!value.empty()) rows.push_back({printable(label), printable(value, value.size())});
  };
  const auto add_rules = [&add](std::string_view label, const auto& rules) {
    for (const auto& rule : rules) add(label, fmt::format("{}  ({})", rule.rule, rule.source));
  };
  add("name", session.name);
  add("id", session.id);
  add("process", fmt::format("{} ({})", session.pid, session.mode));
  add("started", session.started);
  for (const auto& [key, value] : session.details) add(key, value);
  add("state", session.state);
  add("expires", session.expires.value_or(""));
  for (const auto& [key, value] : session.labels) add("label", fmt::format("{}={}", key, value));
  add("proxy", session.proxy_url);
  add("approval scope", session.approval_scope);
  add("policy", std::to_string(policy.number));
  add("unlisted", policy.unlisted);
  add("no approver", policy.no_approver);
  add("credentials", join(policy.credentials, ", "));
  add("on evasion", policy.on_evasion);
  const auto add_spent = [&add](std::string_view label, std::uint64_t spent, auto limit) {
    add(label, limit ? fmt::format("{} of {}", spent, *limit) : std::to_string(spent));
  };
  const api::Budget& budget = policy.budget;
  add_spent("bytes uploaded", usage.upload_bytes, budget.upload);
  if (budget.upload_per_host)
    add("bytes per host", fmt::format("at most {}", *budget.upload_per_host));
  add("bytes downloaded", std::to_string(usage.download_bytes));
  add_spent("requests a minute", usage.requests_in_last_minute, budget.requests_per_minute);
  add_spent("connections", usage.connections, budget.connections);
  add_spent("tokens", usage.tokens, budget.tokens);
  if (usage.tokens > 0) {
    add("tokens by kind", describe_token_kinds({usage.tokens_in, usage.tokens_out,
                                                usage.tokens_cached, usage.tokens_cache_write}));
  }
  add_rules("allow", policy.allow);
  add_rules("ask", policy.ask);
  add_rules("deny", policy.deny);
  for (const auto& list : policy.deny_lists.value_or(std::vector<DenyListSummary>())) {
    add("deny list", fmt::format("{} (hosts: {})", printable(list.name), list.hosts));
  }
  add_rules("saved", policy.saved_answers);
  return format_table(rows);
}

Task<int> session_show(const FoundSession& found, const SessionOptions& options) {
  if (const auto& failure = found.session.failure) {
    if (options.json) co_return print_json(to_json(found.session));
    co_return print_output(format_table({{"name", printable(found.session.name)},
                                         {"id", found.session.id},
                                         {"state", found.session.state},
                                         {"cause", printable(*failure, failure->size())}}));
  }
  const auto policy = co_await found.process.get<api::Policy>(found.route("policy"));
  if (!policy) co_return report(policy.error());
  const auto usage = co_await found.process.get<api::Usage>(found.route("usage"));
  if (!usage) co_return report(usage.error());
  if (!options.json) co_return print_output(format_session(found.session, *policy, *usage));
  json::value document = to_json(found.session);
  document.get_object()["policy"] = to_json(*policy);
  document.get_object()["usage"] = to_json(*usage);
  co_return print_json(document);
}

Task<int> session_env(const FoundSession& found, const SessionOptions& options) {
  using Variables = std::map<std::string, std::string>;
  const auto variables = co_await found.process.get<Variables>(found.route("env"));
  if (!variables) co_return report(variables.error());
  if (options.json) co_return print_json(to_json(*variables));
  std::string text;
  for (const auto& [name, value] : *variables) {
    text += fmt::format("export {}='{}'\n", name, replace_all(value, "'", R"('\'')"));
  }
  co_return print_output(text);
}

template <RuleList list>
Task<int> session_add_rule(const FoundSession& found, const SessionOptions& options) {
  const api::NewRule document{list == RuleList::allow ? "allow" : "deny", options.rule};
  const auto added = co_await found.process.post<api::RuleAdded>(found.route("rules"), document);
  if (!added) co_return report(added.error());
  warn_of_each(added->warnings);
  co_return print_output(fmt::format("{}: {} {} (policy {})\n", printable(found.session.name),
                                     document.list, added->rule, added->policy_number));
}

Task<int> session_forget(const FoundSession& found, const SessionOptions& options) {
  const api::RuleToForget document{options.rule};
  const auto forgotten =
      co_await found.process.post<api::RulesForgotten>(found.route("forget"), document);
  if (!forgotten) co_return report(forgotten.error());
  std::string text;
  const auto add = [&](std::string_view kind, const std::vector<std::string>& rules) {
    for (const auto& rule : rules) {
      text += fmt::format("{}: forgot {} {} (policy {})\n", printable(found.session.name), kind,
                          printable(rule, rule.size()), forgotten->policy_number);
    }
  };
  add("allow", forgotten->allow);
  add("deny", forgotten->deny);
  add("the answer about", forgotten->answers);
  co_return print_output(text);
}

Task<int> session_export(const FoundSession& found, const SessionOptions& /*options*/) {
  const auto document = co_await found.process.get<json::value>(found.route("export"));
  co_return document ? print_json(*document) : report(document.error());
}

Task<int> session_end(const FoundSession& found, const SessionOptions& options) {
  const std::string route = "/v1/sessions/" + found.session.id;
  const auto ended = co_await found.process.remove<api::SessionEnded>(route);
  if (!ended) co_return report(ended.error());
  if (options.json) co_return print_json(to_json(*ended));
  co_return print_output(fmt::format("{}: ended ({} allowed, {} refused)\n",
                                     printable(found.session.name), ended->allowed,
                                     ended->refused));
}

}  // namespace

void add_session_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<SessionOptions>();
  Command session = parent.subcommand("session", "Make, look at and change sessions");
  add_session_create_command(session, common);

  Command listing = session.subcommand("list", "List the sessions of the daemon and of each 'run'");
  listing.flag("--json", options->json, "Print JSON");
  listing.option("--label", "KEY=VALUE", options->labels, "Only those that have all of these");
  listing.option("--tenant", "NAME", options->tenant, "Only this tenant's");
  listing.option("--state", "STATE", options->state,
                 "Only those that are active, frozen or failed");
  act_on_state(listing, common, options, list_sessions);

  const auto add = [&](const char* name, const char* help, SessionTask task) {
    Command command = session.subcommand(name, help);
    command.argument("NAME", options->name, "The session's name or id");
    command.action([options, &common, task] {
      return with_state_directory(
          common, [&](const auto& state) { return with_session(state, *options, task); });
    });
    return command;
  };
  add("show", "Show a session and its policy", session_show)
      .flag("--json", options->json, "Print JSON");
  add("env", "Print the variables for a session's sandbox", session_env)
      .flag("--json", options->json, "Print one object of name to value");
  add("allow", "Add an allow rule to a session", session_add_rule<RuleList::allow>)
      .argument("RULE", options->rule, "As --allow takes it");
  add("deny", "Add a deny rule to a session, and close what it covers",
      session_add_rule<RuleList::deny>)
      .argument("RULE", options->rule, "As --deny takes it");
  add("forget", "Take back a rule that was added to a session, or an answer", session_forget)
      .argument("RULE", options->rule, "As it was added; a host names every answer about it");
  add_session_update_command(session, common);
  add("export", "Print what 'create --from' needs to clone a session elsewhere", session_export);
  add_session_exec_command(session, common);
  add_run_change_commands(session, common);
  add_session_freeze_commands(session, common);
  add("end", "End a session: close its exit and its connections", session_end)
      .flag("--json", options->json, "Print what it has used in its life");
}

}  // namespace postern
