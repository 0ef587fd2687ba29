#include "app/run/terminal_approver.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"
#include "proxy/session/stated_reason.hpp"
#include "sandbox-glue/terminal/dialog.hpp"

namespace postern {
namespace {

struct TerminalChoice {
  std::string_view label;  // its first letter is the key
  Answer answer;
  bool read_only;
};

constexpr std::array terminal_choices{
    TerminalChoice{"once", Answer::once, false}, TerminalChoice{"session", Answer::session, false},
    TerminalChoice{"read-only", Answer::session, true},
    TerminalChoice{"always", Answer::always, false}, TerminalChoice{"deny", Answer::deny, false}};

// The host comes last, where a long path can't push it off a small screen.
std::vector<std::string> question_lines(const Question& question) {
  constexpr std::size_t shown_request_bytes = 200;
  constexpr std::size_t shown_rule_bytes = 600;
  const auto request = question.method.empty()
                           ? std::string("a tunnel, not inspected")
                           : question.method + " " + without_stated_reason(question.path);
  std::vector<std::string> lines{question.key.empty() ? "postern: the sandbox asks to go out"
                                                      : "postern: the sandbox asks to use a secret",
                                 "  request:    " + printable(request, shown_request_bytes)};
  if (!question.actions.empty()) lines.push_back("  it would:   " + question.actions);
  if (const auto reason = stated_reason_in(question.path); !reason.empty()) {
    lines.push_back(fmt::format("  it claims:  \"{}\"", reason));
  }
  if (!question.ask_rule.empty()) {
    lines.push_back("  ask rule:   " + printable(question.ask_rule, shown_rule_bytes));
  }
  lines.push_back("  a yes adds: " + printable(question.rule, shown_rule_bytes));
  lines.push_back(fmt::format("  host:       {}, port {}", question.host, question.port));
  return lines;
}

}  // namespace

TerminalApprover::TerminalApprover(QuestionBoard& questions, TerminalRelay& relay)
    : questions_(questions), relay_(relay) {
  attend(relay_.in_foreground());
  jobs_.spawn(ask_each());
}

TerminalApprover::~TerminalApprover() {
  jobs_.cancel();
  attend(false);
}

Task<> TerminalApprover::finish() {
  finished_ = true;
  relay_.changed().notify();
  co_await jobs_.join();
}

void TerminalApprover::question_opened(const Question& question) {
  waiting_.push_back(question);
  relay_.changed().notify();
}

void TerminalApprover::question_closed(const std::string& id) {
  std::erase_if(waiting_, [&id](const Question& question) { return question.id == id; });
  relay_.changed().notify();
}

void TerminalApprover::attend(bool present) {
  if (std::exchange(present_, present) == present) return;
  waiting_.clear();
  if (present) {
    questions_.subscribe(*this, QuestionBoard::Role::approver);
  } else {
    questions_.unsubscribe(*this);
  }
}

Task<> TerminalApprover::ask_each() {
  while (!finished_) {
    attend(relay_.in_foreground());
    if (waiting_.empty()) {
      co_await relay_.changed();
    } else {
      co_await ask(waiting_.front());
    }
  }
}

Task<> TerminalApprover::ask(Question question) {
  std::string offer;
  std::string keys;
  for (const auto& choice : terminal_choices) {
    if (choice.read_only && (question.method.empty() || is_about_login(question))) continue;
    offer += fmt::format("  [{}]{}", choice.label[0], choice.label.substr(1));
    keys += choice.label[0];
  }
  Dialog dialog(relay_);
  co_await dialog.show(question_lines(question));
  const auto key = co_await unless(dialog.choose(offer + "?", keys), withdrawn(question.id));
  if (!key) {
    co_await dialog.close("  This question is no longer open.");
    co_return;
  }
  TerminalChoice chosen = terminal_choices.back();
  for (const auto& choice : terminal_choices) {
    if (choice.label[0] == *key) chosen = choice;
  }
  if (*key == interrupt_key) relay_.interrupt();
  const auto answered =
      co_await questions_.answer(question.id, chosen.answer, chosen.read_only, "terminal");
  question_closed(question.id);
  std::string outcome = fmt::format("  answer:     {}", chosen.label);
  if (const auto failure = answered ? answered->save_failure : answered.error()) {
    outcome += fmt::format(" ({})", printable(failure->message));
  } else if (chosen.answer == Answer::always && !question.ask_rule.empty()) {
    outcome += " (under an ask rule, for this session only)";
  }
  co_await dialog.close(outcome);
}

Task<> TerminalApprover::withdrawn(std::string id) {
  while (!finished_ && relay_.in_foreground() &&
         std::ranges::find(waiting_, id, &Question::id) != waiting_.end()) {
    co_await relay_.changed();
  }
}

}  // namespace postern
