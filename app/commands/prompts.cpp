#include "app/commands/reach.hpp"

namespace postern {
namespace {

struct PromptsOptions {
  bool watch = false;
  bool json = false;
};

int print_questions(const std::vector<api::Question>& questions) {
  if (questions.empty()) return report(0, "there are no open questions");
  Table rows{{"ID", "SESSION", "PROGRAM", "REQUEST", "A YES ADDS", "WITH --siblings"}};
  for (const auto& question : questions) {
    rows.push_back({question.id, question.session, question.program.value_or("-"),
                    describe(question), question.rule, question.siblings.value_or("-")});
  }
  return print_output(format_table(rows));
}

Task<int> list_questions(const StateDirectory& state, bool as_json) {
  const auto gathered = co_await gather<api::Question>(state, "/v1/questions");
  const auto questions = gathered.values();
  const int printed = as_json ? print_json(to_json(questions)) : print_questions(questions);
  co_return std::max(printed, report_unreached(gathered.failures));
}

}  // namespace

void add_prompts_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<PromptsOptions>();
  Command command = parent.subcommand("prompts", "List the open questions, or wait for them");
  command.flag("--watch", options->watch, "Stay as an approver; on a terminal, answer by key");
  command.flag("--json", options->json, "Print JSON; with --watch, one object a line");
  command.action([options, &common] {
    const auto task = options->watch ? watch_questions : list_questions;
    return with_state_directory(common,
                                [&](const auto& state) { return task(state, options->json); });
  });
}

}  // namespace postern
