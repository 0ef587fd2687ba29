#include "proxy/session/questions.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/session/session.hpp"
#include "proxy/session/stated_reason.hpp"

namespace postern {

struct Questions::Open {
  std::string id;
  Ask ask;
  Attempt shown;
  Clock::time_point asked;
  Clock::time_point expires;
  std::size_t seats = 0;
  bool closed = false;
  bool once_unclaimed = false;
  std::optional<Refusal> refusal;  // for all who waited
  Signal changed;
};

namespace {

Task<> await_signal(Signal& signal) {
  co_await signal;
}

}  // namespace

Refusal unanswered(Reason reason, std::string_view cause, const Ask& ask) {
  if (!ask.key.empty()) {
    return {reason,
            fmt::format("{} goes to this host only after a yes, and {}", ask.key_label, cause)};
  }
  // No allow rule gets past an ask rule.
  const bool unlisted = ask.ask_rule.empty();
  // As under `unlisted: deny`: a client that is redirected from port 80 needs 443 next.
  Rule suggestion = ask.proposal;
  auto& port = suggestion.host.port;
  if (port && is_web_port(port->first)) port.reset();
  return {reason,
          fmt::format("{}, and {}", unlisted ? "no rule allows it" : "a rule asks first", cause),
          ask.ask_rule, unlisted ? describe(suggestion) : ""};
}

namespace {

bool is_same_ask(const Ask& left, const Ask& right) {
  return left.proposal == right.proposal && left.ask_rule == right.ask_rule &&
         left.key == right.key;
}

std::string what_it_would_do(const Ask& ask, const Attempt& attempt) {
  if (!ask.key.empty()) return "send the real value of " + ask.key_label;
  if (!attempt.via.empty()) return "be reached through " + attempt.via;
  return describe_actions(attempt, limits::shown_action_bytes);
}

}  // namespace

Questions::Seat::Seat(Questions& questions, std::shared_ptr<Open> question)
    : questions_(questions), question_(std::move(question)) {
  ++question_->seats;
  ++questions_.seats_;
}

Questions::Seat::~Seat() {
  --questions_.seats_;
  if (--question_->seats == 0 && !question_->closed) questions_.close(*question_, "withdrawn");
}

bool Questions::Seat::waits_for(const Ask& ask) const {
  return !question_->closed && is_same_ask(question_->ask, ask);
}

Task<Verdict<Consent>> Questions::Seat::wait(const Attempt& attempt) {
  Open& question = *question_;
  const bool woken = co_await unless(await_signal(question.changed), sleep_until(question.expires));
  if (!woken && !question.closed) {
    question.refusal = unanswered(Reason::prompt_timeout, "nobody answered in time", question.ask);
    questions_.close(question, "timeout");
  }
  if (question.refusal) co_return std::unexpected(*question.refusal);
  const bool was_shown =
      attempt.destination == question.shown.destination &&
      attempt.method == question.shown.method && attempt.path == question.shown.path &&
      attempt.websocket == question.shown.websocket && has_same_actions(attempt, question.shown);
  co_return was_shown&& std::exchange(question.once_unclaimed, false) ? Consent::once
                                                                      : Consent::none;
}

Verdict<std::unique_ptr<Questions::Seat>> Questions::join(const Ask& wanted, const Attempt& attempt,
                                                          const std::string& program) {
  if (seats_ >= limits::held_requests) {
    return std::unexpected(
        unanswered(Reason::limit_exceeded, "too many requests are waiting for an answer", wanted));
  }
  for (const auto& question : open_) {
    if (is_same_ask(question->ask, wanted)) return std::make_unique<Seat>(*this, question);
  }
  auto question = ask(wanted, attempt, program);
  if (!question) return pass(question);
  return std::make_unique<Seat>(*this, std::move(*question));
}

Verdict<std::shared_ptr<Questions::Open>> Questions::ask(const Ask& ask, const Attempt& attempt,
                                                         const std::string& program) {
  const auto now = Clock::now();
  asked_lately_.remove_if([now](auto asked) { return asked + std::chrono::minutes(1) <= now; });
  if (open_.size() >= limits::open_questions ||
      asked_lately_.size() >= limits::questions_per_minute) {
    return std::unexpected(
        unanswered(Reason::limit_exceeded, "this session has asked too many questions", ask));
  }
  asked_lately_.push_back(now);
  const auto timeout = session_.policy().settings().prompt_timeout;
  const auto& question =
      open_.emplace_back(std::make_shared<Open>(random_id(6), ask, attempt, now, now + timeout));

  const Question notice{question->id,
                        session_.id(),
                        session_.name(),
                        attempt.destination.host.to_string(),
                        attempt.destination.port,
                        printable(attempt.method, 64),
                        printable(attempt.path),
                        printable(describe(ask.proposal), 4 * limits::kib),
                        printable(ask.ask_rule),
                        wall_now() + timeout,
                        what_it_would_do(ask, attempt),
                        ask.key,
                        program};
  session_.log(session_.record("prompt")
                   .text("question", notice.id)
                   .text("outcome", "asked")
                   .text("host", notice.host)
                   .number("port", notice.port)
                   .text("method", notice.method)
                   .text("path", logged_path(without_stated_reason(attempt.path)))
                   .text("stated_reason", stated_reason_in(attempt.path))
                   .text("actions", notice.actions)
                   .text("program", program)
                   .text("credential", notice.key)
                   .text("rule", logged_path(notice.rule)));
  session_.supervisor().notify(notice);
  return question;
}

bool Questions::is_about_key(const std::string& question_id) const {
  const auto found = std::ranges::find(open_, question_id, &Open::id);
  return found != open_.end() && !(*found)->ask.key.empty();
}

Result<AnswerOutcome> Questions::answer(const AnswerQuestion& message, Answers& answers,
                                        WorkspaceSecrets& workspace) {
  const auto found = std::ranges::find(open_, message.question_id, &Open::id);
  if (found == open_.end()) return fail("that question is no longer open");
  Open* const question = found->get();  // its seats keep it
  const bool about_key = !question->ask.key.empty();
  AnswerOutcome outcome;
  std::string added;
  switch (message.answer) {
    case Answer::once:
      question->once_unclaimed = true;
      if (about_key) workspace.note_host(question->ask);
      break;
    case Answer::session:
    case Answer::always: {
      Rule rule = about_key ? workspace.approve(question->ask, message.read_only)
                            : answers.approve(question->ask, message.read_only, message.siblings);
      added = describe(rule);
      if (message.answer == Answer::always && question->ask.ask_rule.empty()) {
        outcome.rule_to_save = std::move(rule);
      }
      break;
    }
    case Answer::deny:
      if (about_key) {
        workspace.deny(question->ask);
      } else {
        answers.deny(question->ask);
      }
      break;
    case Answer::no_approver:
      question->refusal = unanswered(Reason::no_approver, "nobody is there to ask", question->ask);
      asked_lately_.remove(question->asked);  // nobody saw it
      break;
    case Answer::failed:
      question->refusal = unanswered(Reason::prompt_denied, "the approver failed", question->ask);
      break;
  }
  close(*question, boost::describe::enum_to_string(message.answer, ""), message.by, added);
  return outcome;
}

void Questions::close(Open& question, std::string_view outcome, std::string_view by,
                      std::string_view rule) {
  question.closed = true;
  question.changed.notify();
  session_.log(session_.record("prompt")
                   .text("question", question.id)
                   .text("outcome", outcome)
                   .text("host", question.shown.destination.host.to_string())
                   .number("port", question.shown.destination.port)
                   .text("credential", question.ask.key)
                   .text("by", by)
                   .text("rule", logged_path(rule)));
  session_.supervisor().notify(QuestionClosed{question.id});
  open_.remove_if([&question](const auto& other) { return other.get() == &question; });
}

void Questions::wake_all() {
  for (const auto& question : open_) question->changed.notify();
}

}  // namespace postern
