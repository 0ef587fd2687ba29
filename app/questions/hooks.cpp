#include "app/questions/hooks.hpp"

#include "app/api/documents.hpp"
#include "app/output/output.hpp"
#include "app/questions/hook_call.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::uint64_t hook_message_version = 1;
constexpr std::size_t hooks_at_once = 32;
constexpr std::size_t places_for_first_calls = 8;  // of those, for sessions that have none
constexpr std::size_t waiting_alerts = 4096;

// A bare word stands for `{"answer": WORD}`.
Result<GivenAnswer> read_hook_answer(const Result<std::string>& reply, const Question& question) {
  if (!reply) return std::unexpected(reply.error());
  const auto text = trim(*reply);
  auto document = text.starts_with('{') ? read_document<api::Answer>(text)
                                        : api::Answer{.answer = std::string(text)};
  auto answer = document ? understand(*document, question) : pass(document);
  if (!answer) return fail("its reply can't be read: {}", answer.error().message);
  return answer;
}

}  // namespace

HookRunner::HookRunner(SessionTable& sessions, const Config& config, QuestionBoard& questions)
    : sessions_(sessions),
      config_(config),
      questions_(questions),
      subscription_(sessions.events(), [this](std::string_view event, const json::object& data) {
        take_event(event, data);
      }) {
  follow_config();
}

HookRunner::~HookRunner() {
  if (approving_) questions_.unsubscribe(*this);
}

void HookRunner::follow_config() {
  const bool wanted = config_.approver_hook.has_value();
  if (std::exchange(approving_, wanted) == wanted) return;
  if (wanted) {
    questions_.subscribe(*this, QuestionBoard::Role::approver);
  } else {
    consultations_.cancel();
    questions_.unsubscribe(*this);
  }
}

void HookRunner::question_opened(const Question& question) {
  consultations_.spawn(consult(question));
}

void HookRunner::question_closed(const std::string& /*id*/) {
  question_closed_.notify();
}

Task<> HookRunner::closing_of(std::string question_id) {
  while (questions_.find(question_id) != nullptr) co_await question_closed_;
}

Task<> HookRunner::consult(Question question) {
  const auto hook = config_.approver_hook;
  const SupervisedSession* session = sessions_.find(question.session_id);
  if (!hook || session == nullptr) co_return;
  json::object message = to_json(questions_.document(question)).get_object();
  message["event"] = "question";
  message["labels"] = to_json(session->labels);
  if (!session->tenant.empty()) message["tenant"] = session->tenant;
  const auto reply =
      co_await unless(call(*hook, std::move(message), approver_places_, question.session_id),
                      closing_of(question.id));
  if (!reply) co_return;
  const auto given = read_hook_answer(*reply, question);
  if (!given) report_failure("approver", given.error());
  const GivenAnswer failure{Answer::failed};
  const GivenAnswer answer = given.value_or(failure);
  const auto taken = co_await questions_.answer(question.id, answer, "hook");
  if (taken && taken->save_failure) warn(taken->save_failure->message);
  if (taken || !given || questions_.find(question.id) == nullptr) co_return;
  report_failure("approver", taken.error());
  // This fails only if the question has closed meanwhile.
  std::ignore = co_await questions_.answer(question.id, failure, "hook");
}

void HookRunner::take_event(std::string_view event, const json::object& data) {
  const auto& hook = config_.evasion_hook;
  const bool by_hand = (event == "session_frozen" || event == "session_thawed") &&
                       data.at("by") != json::value("on_evasion");
  if (!hook || (event != "evasion" && !by_hand)) return;
  json::object message = data;
  message["event"] = json::string_view(event);
  if (alerts_.size() < waiting_alerts) {
    alerts_.spawn(alert(*hook, std::move(message)));
  } else {
    warn("the evasion hook is too far behind, and misses an event");
  }
}

Task<> HookRunner::alert(HookConfig hook, json::object message) {
  const std::string session_id = write_json(message.at("session_id"));
  const auto reply = co_await call(hook, std::move(message), alert_places_, session_id);
  if (!reply) report_failure("evasion", reply.error());
}

Task<Result<std::string>> HookRunner::call(const HookConfig& hook, json::object message,
                                           Places& places, std::string session_id) {
  class Place {
   public:
    Place(Places& all, const std::string& id) : all_(all), own_(all.taken.insert(id)) {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      all_.taken.erase(own_);
      all_.freed.notify();
    }

   private:
    Places& all_;
    std::multiset<std::string>::iterator own_;
  };
  while (places.taken.size() + (places.taken.contains(session_id) ? places_for_first_calls : 0) >=
         hooks_at_once) {
    co_await places.freed;
  }
  const Place place(places, session_id);
  message["version"] = hook_message_version;
  co_return co_await call_hook(hook, write_json(message) + "\n", config_);
}

void HookRunner::report_failure(std::string_view hook, const Error& error) {
  warn(fmt::format("the {} hook failed: {}", hook, error.message));
  sessions_.events().publish("hook_failed", {{"time", to_json(format_time(wall_now()))},
                                             {"hook", json::string_view(hook)},
                                             {"detail", to_json(error.message)}});
}

}  // namespace postern
