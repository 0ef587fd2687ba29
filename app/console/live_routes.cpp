#include "app/console/live_routes.hpp"

#include <algorithm>

#include "app/api/question_feed.hpp"
#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

// A suspended process must not keep the others' questions off the page.
constexpr std::chrono::seconds console_connect_time{2};
// The console stays an approver this long after a page has gone, so a reload refuses nothing.
constexpr std::chrono::seconds console_reload_time{3};

}  // namespace

class LiveRoutes::OpenQuestions {
 public:
  explicit OpenQuestions(std::unique_ptr<QuestionFeed> feed) : feed_(std::move(feed)) {
    jobs_.spawn(collect());
  }

  std::optional<ControlClient> process_of(const std::string& id) const {
    for (const auto& entry : open_) {
      if (entry.question.id == id) return entry.process;
    }
    return std::nullopt;
  }

  Task<> send_changes(ReplyStream& page) {
    co_await within(console_connect_time, feed_->connected());
    while (true) {
      const auto sent = version_;
      auto sending = page.send(line());
      const auto drained = co_await sending;
      if (!drained) co_return;
      while (version_ == sent) co_await changed_;
    }
  }

 private:
  std::string line() const {
    json::array questions;
    for (const auto& entry : open_) questions.push_back(to_json(entry.question));
    return write_json(questions) + "\n";
  }

  void note_change() {
    ++version_;
    changed_.notify();
  }

  Task<> collect() {
    while (true) {
      auto entry = co_await feed_->next();
      jobs_.spawn(drop_when_closed(entry.question.id));
      open_.push_back(std::move(entry));
      note_change();
    }
  }

  Task<> drop_when_closed(std::string id) {
    co_await feed_->closed(id);
    std::erase_if(open_, [&id](const auto& entry) { return entry.question.id == id; });
    note_change();
  }

  std::unique_ptr<QuestionFeed> feed_;
  std::vector<QuestionFeed::Entry> open_;
  std::uint64_t version_ = 0;
  Signal changed_;
  Jobs jobs_;
};

Task<> LiveRoutes::stream_questions(ReplyStream& page) {
  auto questions = questions_.lock();
  if (!questions) {
    auto feed = QuestionFeed::start(state_);
    if (!feed) {
      auto sending = page.send(write_json(to_json(feed.error().message)) + "\n");
      co_await sending;
      co_return;
    }
    questions = std::make_shared<OpenQuestions>(std::move(*feed));
    questions_ = questions;
  }
  co_await race(questions->send_changes(page), page.client_left());
  co_await sleep_for(console_reload_time);
}

Task<OwnReply> LiveRoutes::answer(std::string question_id, std::string body) const {
  const auto document = parse_json(body);
  if (!document) co_return console_problem(400, document.error().message);
  std::optional<ControlClient> process;
  if (const auto questions = questions_.lock()) process = questions->process_of(question_id);
  if (!process) co_return console_problem(404, "that question is no longer open");
  const auto route = answer_route(question_id);
  auto answered = co_await process->post<json::value>(route, *document);
  if (answered) co_return console_json(*answered);
  const int status = answered.error().code == "bad_request" ? 400 : 409;
  co_return console_problem(status, answered.error().message);
}

Task<OwnReply> LiveRoutes::sessions() const {
  const auto gathered = co_await gather<json::value>(state_, "/v1/sessions");
  json::object document;
  document["sessions"] = to_json(gathered.values());
  document["failures"] = to_json(gathered.failures);
  co_return console_json(std::move(document));
}

Task<OwnReply> LiveRoutes::session(std::string id) const {
  const auto route = "/v1/sessions/" + percent_encode(id);
  for (const ControlClient& process : ControlClient::all(state_)) {
    auto policy = co_await process.get<json::value>(route + "/policy");
    if (!policy) continue;
    auto usage = co_await process.get<json::value>(route + "/usage");
    if (!usage) continue;
    json::object document;
    document["policy"] = std::move(*policy);
    document["usage"] = std::move(*usage);
    co_return console_json(std::move(document));
  }
  co_return console_problem(404, "no running Postern has that session");
}

}  // namespace postern
