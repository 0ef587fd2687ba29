#include "app/run/question_desk.hpp"

namespace postern {
namespace {

class OwnQuestionDesk final : public QuestionDesk, private Approver {
 public:
  OwnQuestionDesk(QuestionBoard& questions, Signal& changed)
      : QuestionDesk(changed), questions_(questions) {}
  ~OwnQuestionDesk() override { questions_.unsubscribe(*this); }

 private:
  void question_opened(const Question& question) override { add(questions_.document(question)); }
  void question_closed(const std::string& id) override { remove(id); }

  void follow(bool present) override {
    if (present) {
      questions_.subscribe(*this, QuestionBoard::Role::approver);
    } else {
      questions_.unsubscribe(*this);
    }
  }

  Task<std::optional<Error>> pass_on(std::string id, api::Answer answer) override {
    const Question* question = questions_.find(id);
    if (question == nullptr) co_return Error{"the question is no longer open"};
    const auto meant = understand(answer, *question);
    if (!meant) co_return meant.error();
    const auto answered = co_await questions_.answer(id, *meant, "terminal");
    co_return answered ? answered->save_failure : answered.error();
  }

  QuestionBoard& questions_;
};

class RemoteQuestionDesk final : public QuestionDesk {
 public:
  RemoteQuestionDesk(ControlClient process, Signal& changed)
      : QuestionDesk(changed), process_(std::move(process)) {}

  Task<> settled() override {
    while (is_connecting_) co_await connected_;
  }

 private:
  void follow(bool present) override {
    watching_.cancel();
    set_connecting(present);
    if (present) watching_.spawn(watch());
  }

  void set_connecting(bool is_connecting) {
    is_connecting_ = is_connecting;
    connected_.notify();
  }

  void take_event(std::string_view event, const json::value& data) {
    if (event == "ready") set_connecting(false);
    if (event == "question") {
      if (auto question = from_json<api::Question>(data)) add(std::move(*question));
    } else if (event == "question_closed") {
      if (const auto gone = from_json<api::QuestionClosed>(data)) remove(gone->id);
    }
  }

  // The run drops a stream that is not read, as while this process is stopped.
  Task<> watch() {
    const ControlClient::EventHandler handler =
        std::bind_front(&RemoteQuestionDesk::take_event, this);
    while (true) {
      co_await process_.watch_as_approver(handler);
      set_connecting(false);
      while (!waiting().empty()) remove(std::string(waiting().front().id));
      co_await sleep_for(std::chrono::seconds(1));
    }
  }

  Task<std::optional<Error>> pass_on(std::string id, api::Answer answer) override {
    const auto answered = co_await process_.post<api::Answered>(answer_route(id), answer);
    if (answered) co_return std::nullopt;
    co_return Error{answered.error().message};
  }

  ControlClient process_;
  bool is_connecting_ = false;
  Signal connected_;
  Jobs watching_;
};

}  // namespace

std::unique_ptr<QuestionDesk> QuestionDesk::at(QuestionBoard& questions, Signal& changed) {
  return std::make_unique<OwnQuestionDesk>(questions, changed);
}

std::unique_ptr<QuestionDesk> QuestionDesk::at(ControlClient process, Signal& changed) {
  return std::make_unique<RemoteQuestionDesk>(std::move(process), changed);
}

void QuestionDesk::attend(bool present) {
  if (std::exchange(present_, present) == present) return;
  waiting_.clear();
  follow(present);
}

Task<std::optional<Error>> QuestionDesk::give(std::string id, api::Answer answer) {
  auto failure = co_await pass_on(id, std::move(answer));
  remove(id);
  co_return failure;
}

void QuestionDesk::add(api::Question question) {
  waiting_.push_back(std::move(question));
  changed_.notify();
}

void QuestionDesk::remove(const std::string& id) {
  std::erase_if(waiting_, [&id](const api::Question& question) { return question.id == id; });
  changed_.notify();
}

}  // namespace postern
