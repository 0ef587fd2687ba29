// Rules about what a git, GraphQL or MCP request does.
#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/policy/matching.hpp"

namespace postern {
namespace {

Rule scoped(ActionScope scope, Texts methods = {}) {
  Rule made = rule("a.test", std::move(methods));
  made.actions = std::move(scope);
  return made;
}

Attempt posting(std::string_view path, Content content) {
  Attempt made = attempt(fmt::format("POST a.test:443 {}", path));
  made.content = std::make_shared<const Content>(std::move(content));
  return made;
}

Attempt in_repository(const std::string& repository, std::vector<Action> actions) {
  return posting("/" + repository + "/git-receive-pack",
                 {Language::git, repository, std::move(actions)});
}

Attempt in_graphql(std::vector<Action> actions, std::string_view path = "/graphql") {
  return posting(path, {Language::graphql, "", std::move(actions)});
}

TEST_CASE("A push may be prepared only if an ask rule could let a ref of that repository pass") {
  const auto prepared_under = [](const Rule& ask) {
    const Judge judge({.allow = {scoped({Language::git})}, .ask = {ask}});
    return judge(in_repository("r", {{Verb::prepare_push}}));
  };
  CHECK(prepared_under(scoped({Language::git, {"r"}, {{"push", {"**"}}}})) == "allowed");
  CHECK(prepared_under(scoped({Language::git, {"other"}, {{"push", {"**"}}}})) == "not_allowed");
  CHECK(prepared_under(scoped({Language::git, {"r"}, {{"lfs", {"**"}}}})) == "not_allowed");
  CHECK(prepared_under(rule("a.test", {"DELETE"})) == "not_allowed");
}

TEST_CASE("A deny rule refuses what it can't read only where it could have applied") {
  const Judge judge(
      {.allow = {rule("a.test")}, .deny = {scoped({Language::git, {"r"}}, {"POST"})}});
  const auto unreadable = [](const std::string& repository) {
    return posting("/" + repository + "/git-receive-pack",
                   {Language::git, repository, {}, Refusal{Reason::bad_request, "it is torn"}});
  };
  CHECK(judge(unreadable("r")) == "bad_request");
  CHECK(judge(unreadable("other")) == "allowed");
  CHECK(judge("GET a.test:443 /r/info/refs") == "allowed");
}

TEST_CASE("An allow rule covers nothing in another language") {
  const auto query = in_graphql({{Verb::query, "viewer"}});
  const Judge git({.allow = {scoped({Language::git})}});
  CHECK(git(query) == "not_allowed");
  CHECK(git("GET a.test:443 /index.html") == "not_allowed");
  CHECK(Judge({.allow = {scoped({Language::mcp})}})
            .as<Refusal>(query)
            .detail.contains("must read this request as mcp"));
}

TEST_CASE("The rule suggested for an action holds no placeholder") {
  const Judge judge({.allow = {scoped({Language::graphql})}});
  const std::vector<Action> write{{Verb::mutation, "star"}};
  CHECK(judge.as<Refusal>(in_graphql(write)).suggestion.contains("mutations: [star]"));
  CHECK(judge.as<Refusal>(in_graphql(write, "/postern_placeholder_x")).suggestion.empty());
}

TEST_CASE("On an unlisted host, the question of an ask rule comes first") {
  const Judge judge({.ask = {scoped({Language::graphql, {}, {{"mutations", {"star"}}}})}});
  const auto ask = judge.as<Ask>(in_graphql({{Verb::mutation, "star"}, {Verb::query, "viewer"}}));
  CHECK(describe(ask.proposal).ends_with("graphql: {mutations: [star]}}"));
}

TEST_CASE("A no to several refs is a no to each, and to nothing else") {
  Judge judge({.ask = {rule("a.test")}});
  const Action first{Verb::push, "refs/heads/a"};
  judge.answers.deny(judge.as<Ask>(in_repository("r", {first, {Verb::push, "refs/heads/b"}})));
  CHECK(judge(in_repository("r", {first})) == "prompt_denied");
  CHECK(judge(in_repository("r", {{Verb::push, "refs/heads/c"}})) == "ask");
  CHECK(judge(posting("/mcp", {Language::mcp, "", {{Verb::session, "end"}}})) == "ask");
}

TEST_CASE("A read-only answer keeps a fetch, and answers no question that lacks actions") {
  Judge judge({.ask = {rule("a.test")}});
  const auto ask = judge.as<Ask>(in_repository("r", {{Verb::fetch}}));
  const Rule answer = judge.answers.approve(ask, true);
  CHECK(describe(answer).contains("fetch: true"));
  Rule without_actions = answer;
  without_actions.actions.reset();
  CHECK_FALSE(answers_question(answer, without_actions, "GET"));
}

TEST_CASE("A saved answer with actions lets a connection in, and covers only those") {
  Judge judge({});
  judge.answers.add_saved(scoped({Language::git, {"r"}}));
  CHECK(judge("a.test:443") == "inspect");
  CHECK(judge(in_repository("r", {{Verb::fetch}})) == "approved");
  CHECK(judge("GET a.test:443 /") == "ask");
}

TEST_CASE("A rule for GETs covers nothing that could be a mutation") {
  Rule graphql = scoped({Language::graphql});
  graphql.paths = {"/graphql/**"};
  const Judge judge({.allow = {rule("a.test", {"GET"}), scoped({Language::git}), graphql}});
  const auto get = [&judge](std::string_view path, Content content) {
    Attempt made = posting(path, std::move(content));
    made.method = "GET";
    return judge(made);
  };
  const Refusal torn{Reason::bad_request, "it is torn"};
  CHECK(get("/graphql/", {Language::graphql, "", {{Verb::query, "a"}}}) == "allowed");
  CHECK(get("/graphql/", {Language::graphql}) == "allowed");
  CHECK(get("/graphql/", {Language::graphql, "", {{Verb::mutation, "a"}}}) == "not_allowed");
  CHECK(get("/graphql/", {Language::graphql, "", {}, torn}) == "bad_request");
  CHECK(get("/graphql/info/refs", {Language::git, "", {}, torn}) == "bad_request");
  CHECK(get("/other/info/refs", {Language::git, "", {}, torn}) == "allowed");
}

TEST_CASE("A request that was read does not do the same as one that was not") {
  CHECK_FALSE(has_same_actions(in_graphql({}), attempt("POST a.test:443 /graphql")));
}

}  // namespace
}  // namespace postern
