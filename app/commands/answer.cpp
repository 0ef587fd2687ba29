#include "app/commands/reach.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct AnswerOptions {
  std::string id;
  std::string answer;
  bool read_only = false;
  bool siblings = false;
  std::optional<std::string> key;
};

Result<> check_answer(const AnswerOptions& options) {
  const bool lasting = options.answer == "session" || options.answer == "always";
  if (!lasting && options.answer != "once" && options.answer != "deny") {
    return fail("'{}' is no answer; write once, session, always or deny",
                printable(options.answer));
  }
  if (options.read_only && !lasting) return fail("--read-only goes with session or always");
  if (options.siblings && !lasting) return fail("--siblings goes with session or always");
  return {};
}

Task<int> answer_question(const StateDirectory& state, const AnswerOptions& options) {
  if (const auto checked = check_answer(options); !checked)
    co_return report(checked.error(), exit_usage);
  const api::Answer document{options.answer, options.read_only, options.key, options.siblings};
  std::vector<std::string> failures;
  const Asking<api::Answered> asking{answer_route(options.id), to_json(document),
                                     [](const api::Answered& /*answered*/) { return true; }};
  const auto replies = co_await ask_each(state, asking);
  for (const auto& [process, answered] : replies) {
    if (answered) {
      if (options.answer == "always" && !answered->saved_rule) {
        warn("an ask rule covers this request, so the answer holds for this session only");
      }
      co_return 0;
    }
    const ApiError& error = answered.error();
    if (error.code == ApiError::unreachable) {
      failures.push_back(error.message);
    } else if (error.code != "no_such_question") {
      co_return report(error);
    }
  }
  report_unreached(failures);
  co_return report(exit_failure,
                   "there is no open question '{}'; 'postern prompts' lists the open ones",
                   printable(options.id));
}

}  // namespace

void add_answer_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<AnswerOptions>();
  Command command = parent.subcommand("answer", "Answer an open question");
  command.argument("ID", options->id, "The question, as 'postern prompts' shows it");
  command.argument("ANSWER", options->answer, "once, session, always or deny");
  command.flag("--read-only", options->read_only, "With session or always: GET and HEAD only");
  command.flag("--siblings", options->siblings,
               "With session or always: the wildcard that 'prompts' shows");
  command.option("--key", "KEY", options->key, "The key that the question is about, for a yes");
  act_on_state(command, common, options, answer_question);
}

}  // namespace postern
