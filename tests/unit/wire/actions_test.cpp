#include "catch.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/git.hpp"
#include "proxy/wire/graphql.hpp"
#include "proxy/wire/mcp.hpp"
#include "proxy/wire/method_override.hpp"

namespace postern {
namespace {

using namespace std::string_literals;
using Cases = std::vector<std::pair<std::string, std::string>>;

constexpr auto bad = "bad_request";

// The actions, or the reason code.
std::string outcome(const Verdict<std::vector<Action>>& actions) {
  if (!actions) return std::string(code_of(actions.error().reason));
  std::vector<std::string> texts;
  for (const Action& action : *actions) texts.push_back(action.to_string());
  return join(texts, ", ");
}

template <class Read>
void check_cases(const Cases& cases, const Read& read) {
  for (const auto& [input, expected] : cases) {
    INFO(printable(input, 300));
    CHECK(read(input) == expected);
  }
}

RequestHead post(std::string_view name = "Accept", std::string_view value = "*/*") {
  RequestHead head{.method = "POST", .target = "/", .framing = {Framing::Kind::streamed}};
  head.fields.add("Content-Type", "application/json; charset=UTF-8");
  head.fields.set(name, value);
  return head;
}

std::string packet(const std::string& payload) {
  return fmt::format("{:04x}{}", payload.size() + 4, payload);
}

std::string update(const std::string& ref, char to = 'b', std::size_t digits = 40) {
  return packet(std::string(digits, 'a') + " " + std::string(digits, to) + " " + ref);
}

TEST_CASE("A git request's path names one repository and one service") {
  const Cases cases{{"GET /a/b.git/info/refs?service=git-upload-pack", "a/b: fetch"},
                    {"GET /a/b/.git/info/refs?service=git-receive-pack", "a/b: prepare-push"},
                    {"POST /a%20b/git-upload-pack", "a%20b: fetch"},
                    {"GET /a.git/info/lfs/objects/12", "a: lfs download"},
                    {"PUT /a.git/gitlab-lfs/objects/12/3", "a: lfs upload"},
                    {"POST /a.git/info/lfs/locks", "a: lfs upload"},
                    {"POST /a.git/info/lfs/locks/verify", "a: prepare-push"},
                    {"GET /a/info/refs?service=git-upload-pack&service=git-receive-pack", bad},
                    {"POST /a/git-upload-pack?service=git-receive-pack", bad},
                    {"PUT /a/git-receive-pack", bad},
                    {"POST /a/GIT-receive-pack", bad},
                    {"POST /a/git-receive-pack/x/git-upload-pack", "ambiguous_path"},
                    {"POST /a/../b/git-upload-pack", "ambiguous_path"},
                    {"POST /a%2fb/git-upload-pack", "ambiguous_path"},
                    {"POST /a;x/git-upload-pack", "ambiguous_path"},
                    {"POST /a/git-receive-pack/", "ambiguous_path"}};
  check_cases(cases, [](const std::string& line) {
    const auto words = split(line, ' ');
    const auto endpoint = read_git_endpoint(words[0], words[1]);
    if (!endpoint) return std::string(code_of(endpoint.error().reason));
    return endpoint->repository + ": " + endpoint->action.to_string();
  });
}

TEST_CASE("A push is read up to its pack, or refused") {
  const auto first = update("refs/heads/a\0 report-status"s);
  std::string long_list;
  while (long_list.size() <= std::size_t{1} << 20U) long_list += update("refs/heads/a");
  const Cases cases{
      {"0000", "prepare-push"},
      {first + update("refs/tags/v\n", '0') + "0000PACK...",
       "push refs/heads/a, delete refs/tags/v"},
      {packet("shallow " + std::string(64, 'c')) + update("refs/x/y", '0', 64) + "0000",
       "delete refs/x/y"},
      {update("refs/heads/a\0push-options"s) + "0000" + packet("ci.skip=1") + "0000PACK",
       "push refs/heads/a, push-option ci.skip"},
      {update("refs/heads/a\0x\tpush-options"s) + "0000" + packet("ci.skip") + "0000PACK", bad},
      {first + update("refs/heads/b\0push-options"s) + "0000", bad},
      {first + "0000" + first + "0000", bad},
      {"0000" + first + "0000", bad},
      {packet("push-cert\0report-status"s) + first + "0000", bad},
      {update("refs/heads/a/../main") + "0000", bad},
      {update("HEAD") + "0000", bad},
      {update("refs/heads/a", 'B') + "0000", bad},
      {first + "0001", bad},
      {first, bad},
      {"", bad},
      {long_list + "0000", "limit_exceeded"}};
  check_cases(cases, [](const std::string& body) {
    PushReader reader;
    auto done = reader.advance(body, true);
    if (!done) return outcome(pass(done));
    return outcome(reader.actions());
  });

  PushReader reader;
  CHECK(reader.advance("0000", false).value() == false);
  CHECK(reader.advance("0000", true).value());
  CHECK(!reader.rejection("no", "why"));
  reader = {};
  CHECK(reader.advance(first + "0000PACK", false).value());
  CHECK(reader.rejection("no", "why") == "000eunpack ok\n0017ng refs/heads/a no\n0000");
}

TEST_CASE("A GraphQL document gives the root fields of all its operations") {
  const Cases cases{
      {"{ viewer { mutation } }", "query viewer"},
      {"mutation { addComment: merge(input: {a: [1, -2.5e3, $b]}) { id } }", "mutation merge"},
      {"query Q($a: [I!]! = [] @x) { a } mutation M { b @skip(if: true) }", "query a, mutation b"},
      {"mutation { ...F ... on M { ... { b } } } fragment F on M { a ...G } fragment G on M { c "
       "...F }",
       "mutation a, mutation b, mutation c"},
      {"{ a { ...F } } fragment F on T { inner }", "query a"},
      {"mutation { __typename a }", "query __typename, mutation a"},
      {"subscription { a }", "subscription a"},
      {R"({ a(x: "\" } mutation { b }", y: """ \""" } mutation { c }""", z: "") })", "query a"},
      {"{ a } # mutation { b }\r\n", "query a"},
      {"{ a } # \r mutation { b }", bad},
      {"{ a } # \xe2\x80\xa8 mutation { b }", bad},
      {R"({ a(x: """ \\""") } mutation { b(y: """) })", bad},
      {R"({ a(x: ["""a""""b"]) })", bad},
      {"mutation { ...F }", bad},
      {"mutation { ...F } fragment F on M { a } fragment F on M { b }", bad},
      {"Mutation { a }", bad},
      {"type Query { a: Int }", bad},
      {"{ a", bad},
      {"{ }", bad},
      {"", bad},
      {"{a(x:" + std::string(100'000, '['), bad}};
  check_cases(cases, [](const std::string& text) { return outcome(read_graphql_document(text)); });
}

TEST_CASE("A GraphQL request has one reading") {
  const Cases bodies{
      {R"({"query":"{a}","variables":{"b:":"\":"},"operationName":null})", "query a"},
      {R"([{"query":"{a}"},{"query":"mutation{b}"}])", "query a, mutation b"},
      {R"({"query":"\u006dutation{b}"})", "mutation b"},
      {R"({"query":"mutation{b}","qu\u0065ry":"{a}"})", bad},
      {R"({"query":"{a}","Query":"mutation{b}"})", bad},
      {R"({"query":"{a}","documentId":"7"})", bad},
      {R"({"query":"{a}","extensions":{"persistedQuery":{}}})", bad},
      {R"({"query":"{a}"}{"query":"mutation{b}"})", bad},
      {"[]", bad}};
  check_cases(bodies,
              [](const std::string& body) { return outcome(read_graphql_request(post(), body)); });
  const Cases targets{{"/?query=%7Ba+b%7D&variables=%7B%7D", "query a, query b"},
                      {"/?query=mutation%7Bb%7D", "mutation b"},
                      {"/", ""},
                      {"/?query={a}&query=mutation{b}", bad},
                      {"/?query={a}&quer%79=mutation{b}", bad},
                      {"/?query={a}%23;query=mutation{b}", bad},
                      {"/?query={a}%23%u000amutation{b}", bad}};
  check_cases(targets, [](const std::string& target) {
    return outcome(read_graphql_request({.method = "GET", .target = target}, ""));
  });
  const Cases types{{"application/json; charset=utf-7", bad},
                    {"application/x-www-form-urlencoded", bad},
                    {"application/json, application/graphql", bad}};
  check_cases(types, [](const std::string& type) {
    return outcome(read_graphql_request(post("Content-Type", type), R"({"query":"{a}"})"));
  });
  CHECK(outcome(read_graphql_request(post("Content-Type", "application/graphql"), "mutation{a}")) ==
        "mutation a");
}

TEST_CASE("An MCP request is judged from its body") {
  const std::string call = R"({"id":1,"method":"tools\/call","params":{"name":"a"}})";
  const Cases cases{{call, "tool a"},
                    {"[" + call + R"(,{"method":"ping"}])", "tool a, request ping"},
                    {R"({"id":1,"result":{}})", "session response"},
                    {R"({"result":{},"method":"tools/call","params":{"name":"b"}})", bad},
                    {R"({"method":"ping","Method":"tools/call"})", bad},
                    {R"({"method":"Tools/Call","params":{"name":"b"}})", bad},
                    {R"({"method":"tools/call","params":{"name":"b","name":"a"}})", bad},
                    {R"({"method":"tools/call","params":{"name":"a","NAME":"b"}})", bad},
                    {R"({"method":"tools/call","params":{"name":"a","name\u0000":"b"}})", bad},
                    {R"({"method":"tools/call","params":{"name":"b "}})", bad},
                    {R"({"method":"tools/call","params":{"name":["b"]}})", bad},
                    {R"({"method":"tools/call","params":["b"]})", bad},
                    {"[[" + call + "]]", bad}};
  check_cases(cases,
              [](const std::string& body) { return outcome(read_mcp_request(post(), body)); });
  CHECK(outcome(read_mcp_request(post("Mcp-Name", "=?base64?YQ==?="), call)) == "tool a");
  CHECK(outcome(read_mcp_request(post("Mcp-Name", "b"), call)) == bad);
  CHECK(outcome(read_mcp_request(post("Mcp-Method", "ping"), call)) == bad);
  CHECK(outcome(read_mcp_request({.method = "GET"}, call)) == bad);
}

TEST_CASE("Method overrides are found in fields, queries and forms") {
  CHECK(join(method_overrides(post("x_http_method_override", "put, Post")), " ") == "PUT");
  const Cases targets{{"/?a=1&%5fMethod=d%65lete", "DELETE"},
                      {"/?a;.method=PUT&$httpMethod=PATCH", "PUT PATCH"},
                      {"/?_method=a%20secret", "OTHER"},
                      {"/?method=PUT&payment_method=PUT", ""}};
  check_cases(targets, [](const std::string& target) {
    return join(method_overrides({.method = "POST", .target = target}), " ");
  });
  const auto finds = [](const char* type, std::string_view body) {
    return FormOverrideSearch::for_request(post("Content-Type", type)).value().finds(body);
  };
  CHECK(finds("application/x-www-form-urlencoded", "a=1&%5Fmethod="));
  CHECK(!finds("application/x-www-form-urlencoded", "a=_method=1&payment_method=2"));
  CHECK(finds("multipart/form-data; boundary=b", "form-data; NAME=\"_method\"\r\n"));
  CHECK(!finds("multipart/form-data; boundary=b", "form-data; name=\"_methods\"\r\n"));
  CHECK(!FormOverrideSearch::for_request(post()));
}

}  // namespace
}  // namespace postern
