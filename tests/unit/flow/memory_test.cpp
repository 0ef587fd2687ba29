#include "proxy/flow/memory.hpp"

#include <fcntl.h>

#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/core/files.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "proxy/ipc/takeover_messages.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

Task<Result<Done>> just_done() {
  co_return Done{};
}

// One session in two proxies, whose supervisors and brokers are a single channel.
struct TwoProxies {
  TwoProxies() {
    far.serve<OpenAuditStream>([](const auto& /*message*/, const auto&) { return just_done(); });
    far.serve<SessionLearned>([this](const SessionLearned& message, const auto& /*fds*/) {
      told.push_back(message.memory);
      recall(*successor, message.memory);
      return just_done();
    });
    far.on<RestraintsChanged>([](const RestraintsChanged& /*message*/) {});
    audit = loop.run(AuditLog::open(scratch / ".", {}, near)).value();
    predecessor = open(false);
    successor = open(true);
  }

  std::unique_ptr<LiveSession> open(bool standby) {
    UniqueFd file(::open(ledger.c_str(), O_RDWR | O_CLOEXEC));
    const OpenSession opening{.id = "one",
                              .ledger = standby ? LedgerFile::resumed : LedgerFile::fresh,
                              .standby = standby};
    return std::make_unique<LiveSession>(opening, SessionServices{*audit, near, dialer}, near,
                                         leaves, Ledger::open(std::move(file), standby).value());
  }
  std::string keep_token(std::string_view value) {
    return predecessor->issued.keep(value, terms, wall_now() + std::chrono::hours(1));
  }
  json::value memory_in_transit() {
    return parse_json(write_json(whole_memory_of(*predecessor))).value();
  }

  Loop loop;
  Scratch scratch;
  std::filesystem::path ledger = scratch.write("session", "");
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Channel near{std::move(ends.first), "the others"};
  Channel far{std::move(ends.second), "the proxy"};
  std::unique_ptr<AuditLog> audit;
  std::shared_ptr<Dialer> dialer =
      std::make_shared<Dialer>(NetworkSettings(), "", std::vector<Endpoint>());
  LeafCache leaves{near};
  std::vector<json::value> told;
  std::unique_ptr<LiveSession> predecessor;
  std::unique_ptr<LiveSession> successor;
  Destination host = attempt("a.test:443").destination;
  Link link = Link::parse("https://a.test/next?x").value();
  TokenTerms terms{{rule("a.test")}, "Authorization", true, "", {{{"api", host}}}};
};

TEST_CASE_METHOD(TwoProxies, "a successor knows what its predecessor knew") {
  const auto placeholder = keep_token("made-up-token");
  predecessor->issued.note_challenge(host, {link, "service"});
  predecessor->redirects.remember(link, {"placeholder"});
  const auto asked = std::get<Ask>(predecessor->session.decide(attempt("GET no.test:443 /")));
  predecessor->session.adopt_answers({.hosts = {rule("yes.test")}, .denied = {asked.proposal}});
  LlmFindings found;
  REQUIRE(found.add(Action{Verb::model, "large"}));
  REQUIRE(found.add_unconfined("web_search"));
  REQUIRE(found.add(Reach::of_url("https://b.test/page", "GET").value()));
  predecessor->batch_files.remember(host, "file-1", found);
  for (int guess = 0; guess < 100; ++guess) predecessor->password_guesses.count_wrong("10.0.0.1");

  recall(*successor, memory_in_transit());
  successor->session.activate();
  const auto token = successor->issued.find_in(placeholder);
  REQUIRE(token != nullptr);
  CHECK(token->value.equals("made-up-token"));
  CHECK(token->terms == terms);
  CHECK(successor->issued.challenges() == predecessor->issued.challenges());
  CHECK(successor->redirects.placeholders_at(host, "/next") == Texts{"placeholder"});
  CHECK(std::holds_alternative<Grant>(successor->session.decide(attempt("GET yes.test:443 /"))));
  CHECK(std::holds_alternative<Refusal>(successor->session.decide(attempt("GET no.test:443 /"))));
  const LlmFindings* file = successor->batch_files.find(host, "file-1");
  REQUIRE(file != nullptr);
  CHECK(file->actions() == found.actions());
  CHECK(file->reaches() == found.reaches());
  CHECK(!successor->password_guesses.check("10.0.0.1"));
  CHECK(successor->password_guesses.check("10.0.0.2"));
}

TEST_CASE_METHOD(TwoProxies, "only what is new is told, and only to a successor") {
  keep_token("made-up-early");
  loop.run(news_shared(*predecessor));
  predecessor->session.pause();
  recall(*successor, memory_in_transit());
  loop.run(news_shared(*predecessor));
  CHECK(told.empty());

  const auto placeholder = keep_token("made-up-late");
  loop.run(news_shared(*predecessor));
  CHECK(successor->issued.find_in(placeholder) != nullptr);
  loop.run(news_shared(*predecessor));
  REQUIRE(told.size() == 1);
  CHECK(json_member(told.front(), "tokens").as_array().size() == 1);
}

TEST_CASE_METHOD(TwoProxies, "what another release wrote is skipped item by item") {
  const auto placeholder = keep_token("made-up-token");
  json::value memory = memory_in_transit();
  json::array& tokens = memory.at("tokens").as_array();
  tokens.front().as_object()["later"] = 1;
  tokens.insert(tokens.begin(), json::object{{"placeholder", 1}});
  memory.as_object()["later"] = json::array{1};
  memory.as_object()["redirects"] = "no list";
  recall(*successor, json::value());
  recall(*successor, memory);
  CHECK(successor->issued.find_in(placeholder) != nullptr);
}

TEST_CASE_METHOD(TwoProxies, "on standby a session leaves its ledger as it is") {
  const auto before = read_file(ledger).value();
  successor = open(true);
  Session& session = successor->session;
  session.update(UpdatePolicy{.session_id = "one", .policy = {.allow = {rule("a.test")}}});
  session.set_frozen(true, "uid 0");
  session.log_end();
  CHECK(read_file(ledger).value() == before);
  session.activate();
  CHECK(session.policy_number() == 2);
  CHECK(predecessor->session.is_frozen());
}

TEST_CASE_METHOD(TwoProxies, "a predecessor logs its return only if the successor had begun") {
  Session& session = predecessor->session;
  session.pause();
  session.resume();
  CHECK(session.lifetime().starts == 1);
  session.pause();
  successor->session.activate();
  session.resume();
  CHECK(session.lifetime().starts == 3);
  CHECK(session.lifetime().policy_number == 1);
}

TEST_CASE_METHOD(TwoProxies, "a predecessor returns with the latest labels") {
  Session& session = predecessor->session;
  REQUIRE(session.amend(AmendSession{.session_id = "one", .labels = {{"step", "test"}}}));
  session.pause();
  successor->session.activate();
  session.resume();
  REQUIRE(audit->flush());
  std::string log;
  for (const auto& entry : std::filesystem::directory_iterator(scratch / ".")) {
    if (entry.path().extension() == ".jsonl") log += read_file(entry.path()).value();
  }
  CHECK(log.contains(R"("state":"started","labels":{"step":"test"})"));
}

}  // namespace
}  // namespace postern
