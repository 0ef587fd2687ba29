// The operator's programs and webhooks: one answers questions, and one hears of evasion.
#pragma once

#include <set>

#include "app/questions/question_board.hpp"

namespace postern {

class HookRunner final : public Approver {
 public:
  HookRunner(SessionTable& sessions, const Config& config, QuestionBoard& questions);
  HookRunner(const HookRunner&) = delete;
  HookRunner& operator=(const HookRunner&) = delete;
  ~HookRunner() override;

  // To be called after every reload.
  void follow_config();
  // Finishes when the evasion hook has been told all that it is due.
  Task<> settled() { return alerts_.join(); }

  void question_opened(const Question& question) override;
  void question_closed(const std::string& id) override;

 private:
  // Bounds the hooks of one kind that run at once.
  struct Places {
    std::multiset<std::string> taken;  // by the ids of sessions
    Signal freed;
  };

  Task<> consult(Question question);
  Task<> closing_of(std::string question_id);
  void take_event(std::string_view event, const json::object& data);
  Task<> alert(HookConfig hook, json::object message);
  // Gives what it replied.
  Task<Result<std::string>> call(const HookConfig& hook, json::object message, Places& places,
                                 std::string session_id);
  void report_failure(std::string_view hook, const Error& error);

  SessionTable& sessions_;
  const Config& config_;
  QuestionBoard& questions_;
  bool approving_ = false;
  Signal question_closed_;
  Places approver_places_;
  Places alert_places_;
  SessionEvents::Subscription subscription_;
  Jobs consultations_;
  Jobs alerts_;
};

}  // namespace postern
