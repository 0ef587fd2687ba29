#include "app/commands/session/create.hpp"

#include "app/commands/exit_flags.hpp"
#include "app/control/request_parts.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct CreateOptions {
  api::NewSession request;  // what goes into it as it is typed
  ExitFlags exit;
  std::string policy_file;
  std::vector<std::string> labels;
  std::string from;
  std::optional<std::string> idempotency_key;
  bool json = false;
};

Result<api::NewSession> new_session_document(const CreateOptions& options) {
  auto plan = options.exit.plan();
  if (!plan) return pass(plan);
  if (!*plan) return fail("a session needs an exit, such as --listen ADDR or --unix PATH");
  auto labels = parse_label_flags(options.labels);
  if (!labels) return pass(labels);
  api::NewSession document = options.request;
  document.exit = std::move(**plan);
  document.labels = std::move(*labels);
  if (!options.policy_file.empty()) {
    auto text = read_input_file(options.policy_file);
    if (!text) return pass(text);
    document.policy = to_json(*text);
    document.policy_source = options.policy_file;
  }
  if (options.from.contains('/') || options.from.ends_with(".json")) {
    auto text = read_file(options.from);
    if (!text) return pass(text);
    document.from = parse_json(*text).value_or(nullptr);
    if (!document.from->is_object())
      return fail("{} is not what 'postern session export' prints", options.from);
  } else if (!options.from.empty()) {
    document.from = to_json(options.from);
  }
  return document;
}

Task<int> create_session(const StateDirectory& state, const CreateOptions& options) {
  const auto document = new_session_document(options);
  if (!document) co_return report(document.error(), exit_usage);
  Fields key;
  if (options.idempotency_key) key.add("Idempotency-Key", *options.idempotency_key);
  if (const auto read = read_idempotency_key(key); !read)
    co_return report(read.error(), exit_usage);
  auto daemon = co_await find_daemon(state);
  if (!daemon) co_return report(daemon.error(), exit_failure);
  for (const auto& field : key) daemon->add_field(field.name, field.value);
  const auto session = co_await daemon->post<api::Session>("/v1/sessions", *document);
  if (!session) co_return report(session.error());
  warn_of_each(session->warnings);
  if (options.json) co_return print_json(to_json(*session));
  const auto address = session->details.find("listen");
  co_return print_output(fmt::format(
      "{}: created (id {}){}\n", session->name, session->id,
      address == session->details.end() ? "" : ", listening on " + printable(address->second)));
}

}  // namespace

Result<std::map<std::string, std::string>> parse_label_flags(
    const std::vector<std::string>& flags) {
  auto labels = parse_label_pairs(flags);
  if (!labels) return fail("--label: {}", labels.error().message);
  return labels;
}

void warn_of_each(const std::optional<std::vector<std::string>>& warnings) {
  if (!warnings) return;
  for (const auto& warning : *warnings) warn(printable(warning, warning.size()));
}

void add_session_create_command(Command& session, CommonOptions& common) {
  const auto options = std::make_shared<CreateOptions>();
  Command command = session.subcommand("create", "Give the daemon a new session and its exit");
  command.argument("NAME", options->request.name, "The session's name");
  options->exit.add_listener_flags(command);
  options->exit.add_session_flags(command);
  command.option("--policy", "FILE", options->policy_file,
                 "What stands under 'policy:' in a config (default: the config's policy)");
  command.option("--ttl", "DURATION", options->request.ttl,
                 "End the session after this long, such as 1h");
  command.option("--label", "KEY=VALUE", options->labels, "A label, which the audit log gets too");
  command.option("--approval-scope", "NAME", options->request.approval_scope,
                 "Whose saved answers it uses and adds to (default: none)");
  command.option("--tenant", "NAME", options->request.tenant, "Whose credentials it may use");
  command.option("--from", "TEMPLATE", options->from,
                 "Keep the placeholders and names of this session, or of an exported ./file");
  command.option("--idempotency-key", "KEY", options->idempotency_key,
                 "Repeating the command with this key gives the same session");
  command.flag("--json", options->json, "Print the session as JSON");
  act_on_state(command, common, options, create_session);
}

}  // namespace postern
