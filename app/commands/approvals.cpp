#include "app/commands/reach.hpp"
#include "app/state/run_scope.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/answers.hpp"

namespace postern {
namespace {

struct ApprovalsOptions {
  bool json = false;
  bool all = false;
  std::string rule;
  std::string scope;

  // A subdirectory's answers may have moved into its project's scope, or may not have yet.
  auto in_scope(const StateDirectory& state) const {
    return [this, present = present_scope(state.path(), scope)](const SavedAnswer& answer) {
      return scope.empty() || answer.scope == scope || answer.scope == present;
    };
  }
};

Task<int> list_approvals(const StateDirectory& state, const ApprovalsOptions& options) {
  const auto answers = read_saved_answers(state);
  if (!answers) co_return report(answers.error(), exit_failure);
  json::array documents;
  Table rows{{"RULE", "SAVED", "SCOPE"}};
  const auto in_scope = options.in_scope(state);
  for (const SavedAnswer& answer : *answers) {
    if (!in_scope(answer)) continue;
    const auto rule = describe(answer.rule);
    documents.push_back(json::object{{"rule", rule},
                                     {"host", answer.rule.host.host.to_string()},
                                     {"scope", answer.scope},
                                     {"saved_at", answer.saved_at}});
    rows.push_back({rule, printable(answer.saved_at), printable(answer.scope)});
  }
  if (options.json) co_return print_json(documents);
  if (documents.empty()) co_return report(0, "there are no saved answers");
  co_return print_output(format_table(rows));
}

Task<int> tell_live_sessions(const StateDirectory& state) {
  const Asking<json::value> asking{"/v1/approvals/reload", json::value(json::object())};
  const auto replies = co_await ask_each(state, asking);
  std::vector<std::string> failures;
  for (const auto& [process, told] : replies) {
    if (!told) {
      failures.push_back("a live session may still use the answer: " + told.error().message);
    }
  }
  co_return report_unreached(failures);
}

Task<int> forget(const StateDirectory& state, const ApprovalsOptions& options) {
  if (options.all != options.rule.empty()) {
    co_return report(exit_usage, "name one rule or host to forget, or give --all");
  }
  std::optional<Rule> given;
  if (!options.all) {
    auto rule = parse_rule(options.rule, "approvals forget");
    if (!rule) co_return report(rule.error(), exit_usage);
    given = std::move(*rule);
  }
  const auto in_scope = options.in_scope(state);
  const auto forgotten = forget_answers(state, [&](const SavedAnswer& answer) {
    return in_scope(answer) && (!given || names_answer(*given, answer.rule));
  });
  if (!forgotten) co_return report(forgotten.error(), exit_failure);
  // Even with nothing to forget: an earlier attempt may have missed a process.
  const int told = co_await tell_live_sessions(state);
  if (given && forgotten->empty()) {
    co_return report(exit_failure,
                     "no saved answer matches {}; 'postern approvals list' shows them",
                     describe(*given));
  }
  std::string text;
  for (const SavedAnswer& answer : *forgotten) {
    text += fmt::format("forgot {} ({})\n", describe(answer.rule), printable(answer.scope));
  }
  co_return std::max(told, print_output(text));
}

}  // namespace

void add_approvals_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<ApprovalsOptions>();
  Command approvals = parent.subcommand("approvals", "List and forget saved 'always' answers");
  const auto add = [&](const char* name, const char* help, auto task) {
    Command command = approvals.subcommand(name, help);
    command.option("--scope", "SCOPE", options->scope, "Only the answers of this scope");
    act_on_state(command, common, options, task);
    return command;
  };
  add("list", "List the saved answers", list_approvals).flag("--json", options->json, "Print JSON");
  Command command = add("forget", "Forget saved answers, in live sessions too", forget);
  command.optional_argument("RULE", options->rule, "A rule as listed, or a host");
  command.flag("--all", options->all, "Forget every one");
}

}  // namespace postern
