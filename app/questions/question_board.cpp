#include "app/questions/question_board.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds approver_arrival_time{5};
constexpr std::size_t shown_bytes = 4096;

// The proxy reads the sandbox's bytes, so its word that this text is safe to show is not enough.
void make_printable(Question& question) {
  for (std::string* text :
       {&question.id, &question.session, &question.host, &question.method, &question.path,
        &question.rule, &question.ask_rule, &question.actions, &question.key, &question.program}) {
    *text = printable(*text, shown_bytes);
  }
}

}  // namespace

QuestionBoard::QuestionBoard(const SessionTable& sessions, const Provisions& provisions,
                             PolicyChanges& policies, WorkspaceLender& workspaces,
                             ProxyWorkers& proxy)
    : sessions_(sessions),
      provisions_(provisions),
      policies_(policies),
      workspaces_(workspaces),
      proxy_(proxy) {
  proxy.on<Question>([this](Question question) { opened(std::move(question)); });
  proxy.on<QuestionClosed>([this](const QuestionClosed& message) { closed(message.id); });
}

const Question* QuestionBoard::find(std::string_view id) const {
  const auto found = std::ranges::find(open_, id, &Question::id);
  return found == open_.end() ? nullptr : &*found;
}

api::Question QuestionBoard::document(const Question& question) const {
  const auto others = std::ranges::count_if(open_, [&question](const Question& other) {
    return other.session_id == question.session_id && other.id != question.id;
  });
  return document_of(question, static_cast<std::size_t>(others));
}

void QuestionBoard::subscribe(Approver& listener, Role role) {
  listeners_[&listener] = role;
  if (role == Role::approver) expecting_approver_ = false;
  for (const Question& question : std::vector(open_)) {
    if (listeners_.contains(&listener)) listener.question_opened(question);
  }
}

void QuestionBoard::unsubscribe(Approver& listener) {
  listeners_.erase(&listener);
  refuse_unattended();
}

void QuestionBoard::expect_approver() {
  expecting_approver_ = true;
  jobs_.spawn(stop_expecting());
}

Task<> QuestionBoard::stop_expecting() {
  co_await sleep_for(approver_arrival_time);
  expecting_approver_ = false;
  refuse_unattended();
}

bool QuestionBoard::has_approver() const {
  const auto approves = [](const auto& listener) { return listener.second == Role::approver; };
  return expecting_approver_ || std::ranges::any_of(listeners_, approves);
}

bool QuestionBoard::is_unattended(const Question& question) const {
  const SupervisedSession* session = sessions_.find(question.session_id);
  if (session == nullptr) return true;
  if (has_approver()) return false;
  return provisions_.terms_of(*session).policy().no_approver == NoApprover::deny;
}

void QuestionBoard::refuse_unattended() {
  for (const Question& question : open_) {
    if (is_unattended(question)) jobs_.spawn(refuse(question));
  }
}

Task<> QuestionBoard::refuse(Question question) {
  const AnswerQuestion message{question.session_id, question.id, Answer::no_approver, false,
                               "nobody"};
  auto pending = proxy_.call(message);
  // This fails only if the question has closed by itself.
  std::ignore = co_await pending;
}

void QuestionBoard::opened(Question question) {
  make_printable(question);
  if (is_unattended(question)) {
    jobs_.spawn(refuse(std::move(question)));
    return;
  }
  open_.push_back(question);
  tell_all([&question](Approver& listener) { listener.question_opened(question); });
}

void QuestionBoard::closed(const std::string& id) {
  if (std::erase_if(open_, [&id](const Question& open) { return open.id == id; }) == 0) return;
  tell_all([&id](Approver& listener) { listener.question_closed(id); });
}

// A listener may leave while it is being told.
void QuestionBoard::tell_all(const std::function<void(Approver&)>& tell) {
  for (const auto& [listener, role] : std::map(listeners_)) {
    if (listeners_.contains(listener)) tell(*listener);
  }
}

Task<Result<AnswerTaken>> QuestionBoard::answer(std::string id, GivenAnswer given, std::string by) {
  const auto [answer, read_only, siblings] = given;
  const Question* question = find(id);
  const SupervisedSession* session =
      question != nullptr ? sessions_.find(question->session_id) : nullptr;
  if (session == nullptr) co_return fail("the question {} is no longer open", printable(id));
  if (read_only && is_about_login(*question)) {
    co_return fail(
        "read-only means GET and HEAD, so it can't answer a question about a "
        "PostgreSQL or SSH login; give another answer");
  }
  std::string scope = session->approval_scope;
  if (!question->key.empty() && answer != Answer::deny && answer != Answer::failed &&
      answer != Answer::no_approver) {
    scope = workspaces_.release(session->id, question->key);
  }
  const AnswerQuestion message{session->id, id, answer, read_only, std::move(by), siblings};
  auto pending = proxy_.call(message);
  auto outcome = co_await pending;
  if (!outcome) co_return pass(outcome);

  AnswerTaken answered;
  if (answer != Answer::always || !outcome->rule_to_save || scope.empty()) co_return answered;
  if (auto saved = co_await policies_.save_always(scope, *outcome->rule_to_save); saved) {
    answered.saved_rule = std::move(outcome->rule_to_save);
  } else {
    answered.save_failure =
        Error{"the answer holds for this session, but was not saved: " + saved.error().message};
  }
  co_return answered;
}

}  // namespace postern
