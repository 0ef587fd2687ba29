#include "app/commands/session/create.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// The others have been told by then, and act on it when they can.
constexpr std::chrono::milliseconds freeze_report_patience{250};

struct FreezeOptions {
  std::string verb;
  std::string done;
  std::string name;
  std::vector<std::string> labels;
};

// A name that several processes have is frozen in each, which errs on the safe side.
Task<int> freeze_or_thaw(const StateDirectory& state, const FreezeOptions& options) {
  auto labels = parse_label_flags(options.labels);
  if (!labels) co_return report(labels.error(), exit_usage);
  if (options.name.empty() == labels->empty()) {
    co_return report(exit_usage, "name either a session, or labels with --label KEY=VALUE");
  }
  const api::LabelSelector selector{std::move(*labels)};
  const std::string route =
      options.name.empty()
          ? "/v1/" + options.verb
          : fmt::format("/v1/sessions/{}/{}", percent_encode(options.name), options.verb);
  const auto found_the_name = [&options](const api::SessionNames& /*names*/) {
    return !options.name.empty();
  };
  const Asking<api::SessionNames> asking{route, to_json(selector), found_the_name,
                                         freeze_report_patience};
  const auto replies = co_await ask_each(state, asking);
  std::string lines;
  std::string no_match = "no session matches; 'postern session list' shows them";
  std::vector<std::string> failures;
  for (const auto& [process, changed] : replies) {
    if (changed) {
      for (const auto& name : changed->sessions)
        lines += fmt::format("{}: {}\n", printable(name), options.done);
    } else if (changed.error().code == ApiError::unreachable) {
      warn(changed.error().message);
      no_match =
          options.verb == "freeze"
              ? "no session has been frozen yet; that process freezes its own when it goes on"
              : "no session was thawed";
    } else if (changed.error().code != "no_such_session") {
      failures.push_back(changed.error().message);
    }
  }
  if (lines.empty() && failures.empty()) failures.push_back(no_match);
  const int printed = print_output(lines);
  co_return std::max(printed, report_unreached(failures));
}

}  // namespace

void add_session_freeze_commands(Command& session, CommonOptions& common) {
  const auto add = [&](const char* verb, const char* done, const char* help) {
    const auto options = std::make_shared<FreezeOptions>(FreezeOptions{verb, done});
    Command command = session.subcommand(verb, help);
    command.optional_argument("NAME", options->name, "The session's name or id");
    command.option("--label", "KEY=VALUE", options->labels, "Every session that has all of these");
    act_on_state(command, common, options, freeze_or_thaw);
  };
  add("freeze", "frozen", "Close a session's flows, and refuse new ones until it is thawed");
  add("thaw", "thawed", "Let a frozen session go on");
}

}  // namespace postern
