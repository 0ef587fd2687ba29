// `session update`: its policy, its TTL and its labels.
#include "app/commands/session/create.hpp"
#include "app/commands/session/found.hpp"
#include "app/control/request_parts.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct UpdateOptions {
  std::string name;
  std::string policy_file;
  std::optional<std::string> if_policy;
  std::optional<std::string> ttl;
  std::vector<std::string> labels;
  std::vector<std::string> removed_labels;
};

// Empty if the flags change neither the TTL nor a label.
Result<json::object> patch_of_flags(const UpdateOptions& options) {
  auto labels = parse_label_flags(options.labels);
  if (!labels) return pass(labels);
  json::object changes = to_json(*labels).as_object();
  for (const auto& key : options.removed_labels) {
    if (labels->contains(key))
      return fail("the label '{}' is both set and removed", printable(key));
    if (auto plain = check_label_key(key); !plain) return pass(plain);
    changes[key] = nullptr;
  }
  json::object patch;
  if (!changes.empty()) patch["labels"] = std::move(changes);
  if (options.ttl) patch["ttl"] = options.ttl == "none" ? json::value() : to_json(*options.ttl);
  // So that a slip here does not come to light after the policy has changed.
  if (auto read = SessionPatch::read(write_json(patch), {}); !read) return pass(read);
  return patch;
}

Task<int> replace_session_policy(FoundSession found, const UpdateOptions& options) {
  if (options.if_policy) {
    const auto number = parse_integer<std::uint64_t>(*options.if_policy);
    if (!number) co_return report(exit_usage, "--if-policy: expected a policy's number");
    found.process.add_field("If-Match", policy_tag(found.session.id, *number));
  }
  const auto text = read_input_file(options.policy_file);
  if (!text) co_return report(text.error(), exit_usage);
  const api::NewPolicy document{to_json(*text), options.policy_file};
  const auto updated =
      co_await found.process.put<api::PolicyUpdated>(found.route("policy"), document);
  if (!updated) co_return report(updated.error());
  warn_of_each(updated->warnings);
  co_return print_output(fmt::format("{}: updated (policy {})\n", printable(found.session.name),
                                     updated->policy_number));
}

Task<int> update_session(const StateDirectory& state, const UpdateOptions& options) {
  const auto patch = patch_of_flags(options);
  if (!patch) co_return report(patch.error(), exit_usage);
  if (options.policy_file.empty() && options.if_policy)
    co_return report(exit_usage, "--if-policy needs --policy FILE");
  if (options.policy_file.empty() && patch->empty())
    co_return report(exit_usage, "give --policy FILE, --ttl, --label or --remove-label");
  const auto found = co_await find_session(state, options.name);
  if (!found) co_return report(found.error(), exit_failure);
  int status = 0;
  if (!options.policy_file.empty()) status = co_await replace_session_policy(*found, options);
  if (status != 0 || patch->empty()) co_return status;
  auto pending = found->process.patch<api::Session>("/v1/sessions/" + found->session.id, *patch);
  const auto session = co_await pending;
  if (!session) co_return report(session.error());
  co_return print_output(fmt::format("{}: updated (expires {}, labels: {})\n",
                                     printable(session->name), session->expires.value_or("never"),
                                     session->labels.size()));
}

}  // namespace

void add_session_update_command(Command& session, CommonOptions& common) {
  const auto options = std::make_shared<UpdateOptions>();
  Command command = session.subcommand("update", "Change a session's policy, TTL or labels");
  command.argument("NAME", options->name, "The session's name or id");
  command.option("--policy", "FILE", options->policy_file,
                 "What stands under 'policy:' in a config; what it no longer allows is closed");
  command.option("--if-policy", "NUMBER", options->if_policy,
                 "Change nothing unless its policy still has this number");
  command.option("--ttl", "DURATION", options->ttl,
                 "End the session this long from now, or 'none'");
  command.option("--label", "KEY=VALUE", options->labels, "Set a label");
  command.option("--remove-label", "KEY", options->removed_labels, "Remove a label");
  act_on_state(command, common, options, update_session);
}

}  // namespace postern
