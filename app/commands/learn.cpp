// `postern learn [SESSION]`.
#include "app/authoring/learning.hpp"
#include "app/commands/audit/audit.hpp"
#include "app/commands/commands.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

struct LearnOptions {
  AuditDirectoryFlags source;
  std::string session;
  std::vector<std::string> more_sessions;
  bool bare = false;
};

// An empty name stands for the latest session.
Result<> learn_from_session(AuditIndex& index, const std::string& name, Learner& learner) {
  AuditFilter wanted;
  if (!name.empty()) wanted.sessions = {name};
  auto sessions = index.sessions(wanted, 1);
  if (!sessions) return pass(sessions);
  if (sessions->empty() && name.empty()) {
    return fail("the audit log has no session; start with `postern run --unlisted learn`");
  }
  if (sessions->empty()) return fail("the audit log has no session '{}'", printable(name));
  const LoggedSession& session = sessions->front();
  auto read = for_each_logged_flow(index, {.sessions = {session.id}},
                                   [&learner](LoggedFlow flow) { learner.add(std::move(flow)); });
  if (!read) return pass(read);
  if (session.live) warn(fmt::format("session {} is still running", printable(session.name)));
  return {};
}

int run_learn(const LearnOptions& options, const CommonOptions& common) {
  const auto config = load_config(common.config);
  if (!config) return report(config.error(), exit_usage);
  const auto directories = options.source.resolve(common);
  if (!directories) return report(directories.error(), exit_usage);
  auto index = open_current_index(*directories);
  if (!index) return report(index.error(), exit_failure);
  auto names = options.more_sessions;
  if (names.empty() || !options.session.empty()) names.push_back(options.session);
  Learner learner;
  for (const auto& name : names) {
    if (const auto read = learn_from_session(*index, name, learner); !read) {
      return report(read.error(), exit_failure);
    }
  }
  if (learner.is_empty()) warn("nothing tried to go out, so this policy allows nothing");
  // The log does not hold these, and a draft that replaces the config's policy must not lose them.
  PolicySettings kept{
      .ask = config->policy.ask, .deny = config->policy.deny, .shared = config->policy.shared};
  for (auto* rules : {&kept.ask, &kept.deny}) {
    std::erase_if(*rules,
                  [](const Rule& rule) { return rule.source.starts_with(preset_source_prefix); });
  }
  auto draft = learner.draft(config->network, kept);
  draft.deny_lists.assign(config->deny_lists.begin(), config->deny_lists.end());
  for (const auto port : options.bare ? draft.host_ports : std::vector<std::uint16_t>()) {
    draft.comments.push_back(
        fmt::format("A policy can't open a host's port; add --host-port {}", port));
  }
  for (const auto& comment : draft.comments) warn(printable(comment));
  return print_output(draft_as_yaml(draft, options.bare));
}

}  // namespace

void add_learn_command(Command& parent, CommonOptions& common) {
  auto options = std::make_shared<LearnOptions>();
  auto command = parent.subcommand("learn", "Print a policy that allows what a session did");
  command.optional_argument("SESSION", options->session, "Its name or id (default: the latest)");
  command.option("--session", "NAME", options->more_sessions, "Another session; may be repeated");
  command.flag("--bare", options->bare, "Print only what stands under `policy:`, for a session");
  options->source.add_to(command);
  command.action([&common, options] { return run_learn(*options, common); });
}

}  // namespace postern
