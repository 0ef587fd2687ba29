// `postern explain [METHOD] URL`: asks the proxy's own evaluator, and uses no network.
#include <algorithm>

#include "app/authoring/logged_flow.hpp"
#include "app/commands/commands.hpp"
#include "app/config/ceilings.hpp"
#include "app/config/reader.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/rule.hpp"
#include "proxy/policy/ssh_attempt.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/content/graphql.hpp"
#include "proxy/wire/content/method_override.hpp"
#include "proxy/wire/postgres/startup.hpp"
#include "proxy/wire/ssh/known_hosts.hpp"

namespace postern {
namespace {

struct ExplainOptions {
  std::string first;
  std::string second;
  std::vector<std::string> actions;
  std::string tenant;
  std::string policy_file;
  bool body = false;
  bool as_json = false;

  std::string_view method() const { return second.empty() ? "GET" : std::string_view(first); }
  Url url() const { return Url::split(trim(second.empty() ? first : second)); }
};

struct ExplainedRequest {
  Attempt attempt;
  std::string scheme;  // http, https, or for a bare connection tcp or tls
};

// Empty strings become null in JSON.
struct Explanation {
  std::string decision;
  std::string reason;
  std::string detail;
  std::string rule;
  std::string source;
  std::string suggestion;
  Protocol protocol = Protocol::http;
  std::vector<std::string> credentials;
  bool anonymous = false;  // a preset lets no key go there
  std::string refused_by;
};

ExplainedRequest explained_login(const Authority& server, const Url& url) {
  postgres::Startup startup{.database = percent_decode(url.path.substr(url.path.empty() ? 0 : 1))};
  if (startup.database.empty()) startup.database = url.user();
  if (startup.database.empty()) startup.database = "postgres";
  return {login_attempt({server.host, server.port.value_or(postgres::usual_port)},
                        std::make_shared<const Content>(content_of(startup))),
          "postgres"};
}

Result<ExplainedRequest> parse_explained_request(std::string_view method, const Url& url) {
  if (!is_http_word(method)) {
    return fail("'{}' is not a method; write `postern explain [METHOD] URL`",
                printable(method, 80));
  }
  std::string scheme = to_lower(url.scheme.value_or(""));
  auto authority = Authority::parse(url.authority);
  if (!authority) return pass(authority);

  if (scheme.empty()) scheme = authority->port == http_port ? "http" : "https";
  const bool websocket = scheme == "ws" || scheme == "wss";
  if (websocket) scheme.replace(0, 2, "http");
  if (scheme == "postgres" || scheme == "postgresql") return explained_login(*authority, url);
  if (scheme != "http" && scheme != "https") {
    if (!authority->port) return fail("this URL needs a port, as in tcp://db.example.com:5432");
    return ExplainedRequest{{{std::move(authority->host), *authority->port}},
                            scheme == "tls" ? "tls" : "tcp"};
  }
  const auto port = authority->port.value_or(scheme == "http" ? http_port : https_port);
  return ExplainedRequest{{{std::move(authority->host), port},
                           to_upper(method),
                           url.path.empty() ? "/" : std::string(url.path),
                           websocket && to_upper(method) == "GET"},
                          scheme};
}

// Gives the request the content that its URL and `--action` tell of. A git action may come with
// the repository's own URL.
Result<> add_explained_content(const ExplainOptions& options, Attempt& attempt) {
  const auto endpoint =
      read_git_endpoint(attempt.method, attempt.path + std::string(options.url().query));
  Content content{Language::git, endpoint ? endpoint->repository : ""};
  for (const auto& text : options.actions) {
    auto action = Action::parse(text);
    if (!action) return pass(action);
    if (!content.actions.empty() && language_of(action->verb) != content.language) {
      return fail("one request can't have both {} and {} actions", name_of(content.language),
                  name_of(language_of(action->verb)));
    }
    content.language = language_of(action->verb);
    content.actions.push_back(std::move(*action));
  }
  if (content.actions.empty()) {
    if (!endpoint || endpoint->body != GitEndpoint::Body::unread) return {};
    content.actions.push_back(endpoint->action);
  } else if (attempt.method.empty()) {
    return fail("--action needs an http or https URL");
  } else if (!endpoint) {
    if (options.second.empty()) attempt.method = "POST";
    const Verb verb = content.actions.front().verb;
    if (content.language == Language::git) {
      const auto posted = read_git_endpoint("POST", attempt.path);
      content.repository = posted ? posted->repository : std::string(repository_name(attempt.path));
      const auto* route = verb == Verb::fetch ? "git-upload-pack" : "git-receive-pack";
      if (verb == Verb::lfs) route = "info/lfs/objects/batch";
      if (!posted)
        attempt.path += fmt::format("{}{}", attempt.path.ends_with('/') ? "" : "/", route);
    }
  }
  attempt.content = std::make_shared<const Content>(std::move(content));
  return {};
}

// A path can name a model. A query can override the method, and can hold a whole GraphQL request.
void read_explained_target(const ExplainOptions& options, const Policy& policy, Attempt& attempt) {
  const std::string query(options.url().query);
  if (attempt.method.empty()) return;
  if (!attempt.content && policy.language_to_read(attempt) == Language::llm) {
    attempt.content = content_from_llm_path(attempt);
  }
  if (query.empty()) return;
  const RequestHead head{.method = attempt.method, .target = attempt.path + query};
  attempt.method_overrides = method_overrides(head);
  if (attempt.content || attempt.websocket || !is_reading_method(attempt.method) ||
      policy.language_to_read(attempt) != Language::graphql) {
    return;
  }
  Content content{Language::graphql};
  if (auto actions = read_graphql_request(head, "")) {
    content.actions = std::move(*actions);
  } else {
    content.fault = std::move(actions.error());
  }
  attempt.content = std::make_shared<const Content>(std::move(content));
}

// As in the proxy: first the connection, then the request on it.
Decision decide_explained(const ExplainedRequest& request, const Policy& policy,
                          const Config& config) {
  const Destination& destination = request.attempt.destination;
  const Answers none;
  auto decision = policy.decide({destination}, none);
  const bool is_http = !request.attempt.method.empty();
  const Rule tunnel{.host = {destination.host, false, destination.port},
                    .protocol = request.scheme == "tls" ? Protocol::tls : Protocol::tcp};
  const Protocol spoken = request.attempt.protocol;
  if (const auto* inspect = std::get_if<Inspect>(&decision);
      inspect != nullptr &&
      (!is_http || (inspect->protocol != spoken && request.scheme != "http"))) {
    const bool takes_http = inspect->protocol == Protocol::http;
    return Refusal{Reason::protocol_mismatch,
                   fmt::format("{} is inspected, so it takes only {}", destination.to_string(),
                               takes_http ? "HTTP" : name_of(inspect->protocol)),
                   "",
                   takes_http ? describe({tunnel.host, is_http ? spoken : tunnel.protocol}) : ""};
  }
  if (std::holds_alternative<Inspect>(decision) || request.scheme == "http") {
    decision = policy.decide(request.attempt, none);
  }
  if (auto* refusal = std::get_if<Refusal>(&decision)) {
    if (!is_http && !refusal->suggestion.empty()) refusal->suggestion = describe(tunnel);
    if (has_login(spoken) && refusal->rule.empty() && !refusal->suggestion.empty() &&
        refusal->reason == Reason::not_allowed) {
      refusal->suggestion = describe({tunnel.host, spoken});
    }
    if (is_http && !request.attempt.content && policy.language_to_read(request.attempt)) {
      refusal->detail += "; say what the request does with --action";
    }
  } else if (const auto* grant = std::get_if<Grant>(&decision)) {
    const auto known = known_addresses(destination.host, config.network);
    if (auto open = check_addresses(*grant, known, config.network); !open) return open.error();
  }
  return decision;
}

std::string source_of_rule(const std::vector<Rule>& rules, const std::string& described) {
  const auto found =
      std::ranges::find_if(rules, [&](const Rule& rule) { return describe(rule) == described; });
  return found == rules.end() ? "" : found->source;
}

std::string refuser_behind(Reason reason) {
  if (reason == Reason::above_tenant_ceiling) return "tenant_ceiling";
  return reason == Reason::above_ceiling ? "ceiling" : "policy";
}

std::string source_of_refusal(const Refusal& refusal, const PolicySettings& policy) {
  std::vector<const std::vector<Rule>*> lists;
  if (!is_above_a_ceiling(refusal.reason)) lists = {&policy.deny, &policy.ask, &policy.allow};
  for (const Ceiling& ceiling : policy.ceilings) {
    if (reason_of(ceiling.owner) != refusal.reason) continue;
    for (const SharedRules& shared : ceiling.sets) lists.push_back(&shared->rules());
  }
  for (const SharedRules& shared : policy.shared) {
    const auto& list = shared->deny_list();
    if (list && shared->list_entry().text == refusal.rule) return list->source;
  }
  for (const auto* list : lists) {
    if (auto source = source_of_rule(*list, refusal.rule); !source.empty()) return source;
  }
  return "";
}

Explanation explanation_of(const ExplainedRequest& request, const Decision& decision,
                           const Config& config) {
  const PolicySettings& policy = config.policy;
  if (const auto* refusal = std::get_if<Refusal>(&decision)) {
    Explanation denial{"deny", std::string(code_of(refusal->reason)), refusal->detail,
                       refusal->rule};
    denial.suggestion = refusal->suggestion;
    denial.refused_by = refuser_behind(refusal->reason);
    denial.source = source_of_refusal(*refusal, policy);
    return denial;
  }
  Explanation result;
  if (const auto* ask = std::get_if<Ask>(&decision)) {
    const bool unlisted = ask->ask_rule.empty();
    result = {.decision = "ask",
              .detail = fmt::format("{}; a yes would add {}",
                                    unlisted ? "no rule names this host and port, so a person is "
                                               "asked unless an answer was saved"
                                             : "an ask rule leaves it to a person",
                                    describe(ask->proposal)),
              .rule = ask->ask_rule,
              .source = source_of_rule(policy.ask, ask->ask_rule),
              .suggestion = unlisted ? describe({pattern_for(request.attempt.destination)}) : "",
              .protocol = ask->proposal.protocol};
  } else {
    const auto& grant = std::get<Grant>(decision);
    result = {.decision = "allow",
              .reason = std::string(code_of(grant.reason())),
              .detail = grant.reason() == Reason::learned ? "`unlisted` is learn" : "",
              .rule = grant.rule(),
              .source = source_of_rule(policy.allow, grant.rule()),
              .protocol = grant.protocol()};
  }
  std::vector<SessionCredential> enabled;
  for (const auto& scope : enabled_scopes(config, policy)) {
    enabled.push_back({scope});
    const auto covers = [&](const Rule& rule) { return allows(rule, request.attempt); };
    if ((request.scheme == "https" || has_login(request.attempt.protocol) || scope.plaintext) &&
        std::ranges::any_of(scope.hosts, covers)) {
      result.credentials.push_back(scope.name);
    }
  }
  for (const auto& guard : guards_beside(policy.guards, enabled)) {
    if (any_rule_names(guard.hosts, request.attempt.destination)) result.anonymous = true;
  }
  return result;
}

std::string explanation_json(const Attempt& attempt, const Explanation& explanation) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? json::value() : to_json(text);
  };
  const json::object object{{"decision", explanation.decision},
                            {"reason", or_null(explanation.reason)},
                            {"refused_by", or_null(explanation.refused_by)},
                            {"rule", or_null(explanation.rule)},
                            {"source", or_null(explanation.source)},
                            {"detail", or_null(explanation.detail)},
                            {"suggestion", or_null(explanation.suggestion)},
                            {"host", attempt.destination.host.to_string()},
                            {"port", attempt.destination.port},
                            {"method", or_null(attempt.method)},
                            {"path", or_null(attempt.path)},
                            {"websocket", attempt.websocket},
                            {"actions", or_null(describe_actions(attempt, SIZE_MAX))},
                            {"protocol", name_of(explanation.protocol)},
                            {"credentials", to_json(explanation.credentials)},
                            {"anonymous", explanation.anonymous}};
  return write_json(object) + "\n";
}

std::string explanation_text(const Attempt& attempt, const Explanation& explanation,
                             bool is_bounded) {
  std::string text = fmt::format("{}: {}{}{}{}\n", explanation.decision, attempt.method,
                                 attempt.method.empty() ? "" : " ", attempt.destination.to_string(),
                                 printable(attempt.path));
  const auto line = [&text](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<13}{}\n", label, value);
  };
  if (attempt.websocket) line("upgrade", "WebSocket");
  line("actions", describe_actions(attempt, SIZE_MAX));
  line("reason", explanation.reason);
  if (is_bounded) line("refused by", explanation.refused_by);
  line("why", explanation.detail);
  if (!explanation.rule.empty()) {
    line("rule", fmt::format("{} ({})", explanation.rule, explanation.source));
  }
  if (explanation.protocol != Protocol::http) {
    line("protocol", fmt::format("{}{}", name_of(explanation.protocol),
                                 is_tunnel(explanation.protocol) ? ", not inspected" : ""));
  }
  line("credentials", join(explanation.credentials, ", "));
  if (explanation.anonymous) line("credentials", "none, and a request that has a key is refused");
  if (const auto& rule = explanation.suggestion; !rule.empty()) {
    line("to allow it", fmt::format("--allow {1}{0}{1}", rule, rule.starts_with('{') ? "'" : ""));
  }
  return text;
}

struct SshRemote {
  std::string_view authority;
  std::string_view path;
};

// `ssh://[USER@]HOST[:PORT]/PATH` or `USER@HOST:PATH`, as git reads them.
std::optional<SshRemote> ssh_remote_in(const Url& url, std::string_view text) {
  if (url.scheme) {
    if (!equals_ignoring_case(*url.scheme, "ssh") || url.is_bare()) return std::nullopt;
    return SshRemote{url.authority, url.rest.substr(url.rest.starts_with("/~") ? 1 : 0)};
  }
  const auto [login, path] = split_once(text, ':');
  const bool is_port = parse_integer<std::uint16_t>(split_once(path, '/').first).has_value();
  if (!login.contains('@') || login.contains('/') || path.empty() || is_port) return std::nullopt;
  return SshRemote{split_once(login, '@').second, path};
}

// A fetch, unless `--action` says otherwise.
Result<ExplainedRequest> explained_git_command(const ExplainOptions& options,
                                               const SshRemote& remote) {
  auto server = Authority::parse(remote.authority);
  if (!server) return pass(server);
  auto command = GitCommand::parse(fmt::format("git-upload-pack '{}'", remote.path));
  if (!command) return fail("{}", command.error().detail);
  Content refs{Language::git, command->content().repository};
  for (const auto& text : options.actions) {
    auto action = Action::parse(text);
    if (!action) return pass(action);
    if (language_of(action->verb) != Language::git) return fail("only git goes over SSH");
    if (action->verb == Verb::fetch) continue;
    const bool is_lfs = action->verb == Verb::lfs;
    command->service =
        is_lfs ? GitCommand::Service::lfs_authenticate : GitCommand::Service::receive_pack;
    command->operation = is_lfs ? action->name : "";
    if (!is_lfs && action->verb != Verb::prepare_push) refs.actions.push_back(std::move(*action));
  }
  const Destination destination{server->host, server->port.value_or(usual_ssh_port)};
  if (!refs.actions.empty()) {
    return ExplainedRequest{ssh_push_attempt(destination, *command, std::move(refs)), "ssh"};
  }
  return ExplainedRequest{first_ssh_attempt(destination, *command), "ssh"};
}

Result<ExplainedRequest> read_explained_request(const ExplainOptions& options,
                                                const Policy& policy) {
  if (const auto remote = ssh_remote_in(options.url(), trim(options.first))) {
    return explained_git_command(options, *remote);
  }
  auto request = parse_explained_request(options.method(), options.url());
  if (!request) return request;
  request->attempt.plaintext = request->scheme == "http";
  if (auto added = add_explained_content(options, request->attempt); !added) return pass(added);
  request->attempt.body = options.body && is_reading_method(request->attempt.method);
  read_explained_target(options, policy, request->attempt);
  return request;
}

// Gives the config the policy of the session that the options describe.
Result<> take_session_terms(const ExplainOptions& options, Config& config) {
  const auto is_withheld = [&](const std::string& name) {
    return !is_shared_with(config, name, options.tenant);
  };
  auto ceilings = ceilings_for(config, options.tenant);
  if (!options.policy_file.empty()) {
    auto text = read_input_file(options.policy_file);
    if (!text) return pass(text);
    config.author = ConfigAuthor::session;
    auto own = parse_policy(*text, options.policy_file, config);
    if (!own) return pass(own);
    config.policy = std::move(*own);
  }
  std::erase_if(config.policy.credentials, is_withheld);
  config.policy.ceilings = std::move(ceilings);
  return {};
}

int run_explain(const ExplainOptions& options, const ConfigChoice& choice) {
  if (options.first.empty()) {
    return report(exit_usage, "a URL is missing; write `postern explain [METHOD] URL`");
  }
  auto config = load_config(choice);
  if (!config) return report(config.error(), exit_usage);
  if (!config->project_notice.empty()) warn(config->project_notice);
  std::ranges::move(config->sandbox.ports.rules(), std::back_inserter(config->policy.allow));
  if (auto taken = take_session_terms(options, *config); !taken) {
    return report(taken.error(), exit_usage);
  }
  const Policy policy(config->policy, enabled_scopes(*config, config->policy));
  const auto request = read_explained_request(options, policy);
  if (!request) return report(request.error(), exit_usage);
  auto decision = decide_explained(*request, policy, *config);
  if (auto* refusal = std::get_if<Refusal>(&decision)) {
    policy.correct_tunnel_advice(request->attempt, *refusal);
  }
  const auto explanation = explanation_of(*request, decision, *config);
  const int status =
      print_output(options.as_json ? explanation_json(request->attempt, explanation)
                                   : explanation_text(request->attempt, explanation,
                                                      !config->policy.ceilings.empty()));
  return explanation.decision == "allow" ? status : exit_failure;
}

}  // namespace

void add_explain_command(Command& parent, CommonOptions& common) {
  auto command = parent.subcommand("explain", "Say which rule decides a request: [METHOD] URL");
  auto options = std::make_shared<ExplainOptions>();
  common.add_policy_flags(command);
  command.option(
      "--action", "ACTION", options->actions,
      "What a git, GraphQL, MCP or model request does: 'push refs/heads/main', 'tool search'");
  command.option("--tenant", "NAME", options->tenant, "Judge it under this tenant's ceiling too");
  command.option("--policy", "FILE", options->policy_file,
                 "A session's own policy, in place of the config's");
  command.flag("--body", options->body,
               "The request has a body, though it is a GET, HEAD or OPTIONS");
  command.flag("--json", options->as_json, "Print JSON");
  command.optional_argument("METHOD", options->first, "GET if only a URL is given");
  command.optional_argument("URL", options->second,
                            "Such as https://example.com/path or tcp://db.example.com:5432");
  command.action([&common, options] {
    common.join_project();
    return run_explain(*options, common.config);
  });
}

}  // namespace postern
