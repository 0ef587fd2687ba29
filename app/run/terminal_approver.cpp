#include "app/run/terminal_approver.hpp"

#include <algorithm>

#include "app/questions/answer_keys.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/terminal/dialog.hpp"

namespace postern {
namespace {

// The host comes last, where a long path can't push it off a small screen.
std::vector<std::string> question_lines(const api::Question& question) {
  constexpr std::size_t shown_request_bytes = 200;
  constexpr std::size_t shown_rule_bytes = 600;
  const auto request = question.method.empty() ? std::string("a tunnel, not inspected")
                                               : question.method + " " + question.path;
  std::vector<std::string> lines{question.key ? "postern: the sandbox asks to use a secret"
                                              : "postern: the sandbox asks to go out"};
  if (question.program) lines.push_back("  program:    " + *question.program);
  lines.push_back("  request:    " + printable(request, shown_request_bytes));
  if (!question.actions.empty()) lines.push_back("  it would:   " + question.actions);
  if (!question.stated_reason.empty()) {
    lines.push_back(fmt::format("  it claims:  \"{}\"", question.stated_reason));
  }
  if (!question.ask_rule.empty()) {
    lines.push_back("  ask rule:   " + printable(question.ask_rule, shown_rule_bytes));
  }
  lines.push_back("  a yes adds: " + printable(question.rule, shown_rule_bytes));
  lines.push_back(fmt::format("  host:       {}, port {}", question.host, question.port));
  return lines;
}

}  // namespace

TerminalApprover::TerminalApprover(std::unique_ptr<QuestionDesk> desk, TerminalRelay& relay)
    : desk_(std::move(desk)), relay_(relay) {
  desk_->attend(relay_.in_foreground());
  jobs_.spawn(ask_each());
}

Task<> TerminalApprover::finish() {
  finished_ = true;
  relay_.changed().notify();
  co_await jobs_.join();
}

Task<> TerminalApprover::ask_each() {
  while (!finished_) {
    desk_->attend(relay_.in_foreground());
    if (desk_->waiting().empty()) {
      co_await relay_.changed();
    } else {
      co_await ask(desk_->waiting().front());
    }
  }
}

Task<> TerminalApprover::ask(api::Question question) {
  const std::function<std::size_t()> behind = [this] {
    return std::max<std::size_t>(desk_->waiting().size(), 1) - 1;
  };
  Dialog dialog(relay_);
  co_await dialog.show(question_lines(question));
  const auto chosen =
      co_await unless(answer_by_key(dialog, question, behind), withdrawn(question.id));
  if (chosen) {
    if (!*chosen) relay_.interrupt();
    const api::Answer answer = chosen->value_or(api::Answer{"deny"});
    const auto failure = co_await desk_->give(question.id, answer);
    const auto note = failure ? fmt::format(" ({})", printable(failure->message)) : "";
    co_await dialog.say("  answer:     " + answer_in_words(answer, question) + note);
  } else {
    co_await dialog.say("  This question is no longer open.");
    const auto calm = co_await unless(dialog.drop_late_keys(), left());
    if (!calm.value_or(true)) relay_.interrupt();
  }
  co_await dialog.close();
}

Task<> TerminalApprover::left() {
  while (!finished_ && relay_.in_foreground()) co_await relay_.changed();
}

Task<> TerminalApprover::withdrawn(std::string id) {
  while (!finished_ && relay_.in_foreground() &&
         std::ranges::find(desk_->waiting(), id, &api::Question::id) != desk_->waiting().end()) {
    co_await relay_.changed();
  }
}

}  // namespace postern
