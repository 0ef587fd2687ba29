#include "catch.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/content/graphql.hpp"
#include "proxy/wire/content/mcp.hpp"
#include "proxy/wire/content/method_override.hpp"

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

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

// One more than a batch may have.
std::string long_batch(const std::string& request) {
  return "[" + repeated(request + ",", limits::batch_requests) + request + "]";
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
                    {"HEAD /info/refs", ": fetch"},
                    {"POST /a/git-upload-archive", "a: fetch"},
                    {"POST /a/info/lfs/objects/batch?x", bad},
                    {"POST /a/info/lfs/objects/Batch", bad},
                    {"POST /a/git-upload-pack/git-upload-pack/x", "ambiguous_path"},
                    {"POST /a/git-upload-pack/b/git-upload-pack", "ambiguous_path"},
                    {"POST a/git-upload-pack", "ambiguous_path"},
                    {"GET /a/info/lfs/x.", "ambiguous_path"},
                    {"POST /a//b/git-upload-pack", "ambiguous_path"},
                    {"POST /a%20/git-upload-pack", "ambiguous_path"},
                    {"POST /postern_placeholder_1/git-upload-pack", "ambiguous_path"},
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
  const auto with_option = [](const std::string& option) {
    return update("refs/heads/a\0push-options"s) + "0000" + packet(option) + "0000PACK";
  };
  std::string many_refs;
  for (std::size_t count = 0; count <= limits::actions; ++count) {
    many_refs += update(fmt::format("refs/a/{}", count));
  }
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
      {"ffff", bad},
      {packet("shallow x") + first + "0000", bad},
      {update("refs/heads/a b") + "0000", bad},
      {update("refs/heads/a", 'b', 41) + "0000", bad},
      {packet(std::string(64, 'a') + " " + std::string(40, 'b') + " refs/heads/a") + "0000", bad},
      {with_option("*=1"), bad},
      {with_option("a=1\nb"), bad},
      {with_option("a=1\0b"s), bad},
      {"0000PACK", bad},
      {first + "0000PA", bad},
      {many_refs + "0000", "limit_exceeded"},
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
  CHECK(reader.advance(first + "0000PACK and the rest", true).value());
  CHECK(reader.rejection("no", "why") == "000eunpack ok\n0017ng refs/heads/a no\n0000");
}

TEST_CASE("A ref that git would not take is refused") {
  for (const auto* name : {"a~1", "a//b", "a/.b", "a@{1}", "a.lock/b", "a.lock", "a/", "a."}) {
    CAPTURE(name);
    CHECK_FALSE(PushReader().advance(update("refs/heads/"s + name) + "0000", true).has_value());
  }
}

TEST_CASE("An LFS batch downloads or uploads") {
  const Cases cases{{R"({"operation":"upload"})", "lfs upload"},
                    {R"({"operation":"download","Operation":"upload"})", bad},
                    {R"({"operation":"download","\u00e9":"upload"})", bad},
                    {R"({"operation":"verify"})", bad},
                    {R"({"operation":["upload"]})", bad},
                    {"{}", bad},
                    {"[]", bad}};
  check_cases(cases, [](const std::string& body) {
    auto action = read_lfs_batch(body);
    return action ? action->to_string() : outcome(pass(action));
  });
}

TEST_CASE("An action is a known verb and a name that a rule could hold") {
  CHECK(Action::parse(" push  refs/a ") == Action{Verb::push, "refs/a"});
  for (const auto& text : {"pull a"s, "fetch a"s, "push"s, "push a*"s, "push a\x7f"s,
                           "tool Postern_Placeholder_1"s, "tool " + std::string(256, 'a')}) {
    CAPTURE(text);
    CHECK_FALSE(Action::parse(text).has_value());
  }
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
      {"{ a(x: \"\t\\n\") } #\tfine", "query a"},
      {"{ a } # \xc2\x85 mutation { b }", bad},
      {"{ a } # \xe2\x80\xa9 mutation { b }", bad},
      {"{ a(x: 1b) }", bad},
      {"{ a(x: 1", bad},
      {"{ a(x: \"\n\") }", bad},
      {R"({ a(x: "\x") })", bad},
      {R"({ a(x: "b\\)", bad},
      {R"({ a(x: """b) })", bad},
      {R"({ a(x: """\"""" """) })", bad},
      {"{ a(x: \"\"\"\0\"\"\") }"s, bad},
      {"{ " + std::string(256, 'a') + " }", bad},
      {"{ a } fragment on on M { b }", bad},
      {"query Q($a: " + std::string(200, '['), bad},
      {repeated("{a", 200) + std::string(200, '}'), bad},
      {std::string(limits::graphql_document_bytes, ' ') + "{ a }", "limit_exceeded"},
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
      {R"({"query":"{a}","extensions":null})", "query a"},
      {R"({"query":"{a}","extensions":"{}"})", bad},
      {R"({"query":"{a}","extensions":{"PersistedQuery":{}}})", bad},
      {R"({"query":["{a}"]})", bad},
      {R"([{"query":"{a}"},{}])", bad},
      {long_batch(R"({"query":"{a}"})"), "limit_exceeded"},
      {"[]", bad}};
  check_cases(bodies,
              [](const std::string& body) { return outcome(read_graphql_request(post(), body)); });
  const Cases targets{{"/?query=%7Ba+b%7D&variables=%7B%7D", "query a, query b"},
                      {"/?query=mutation%7Bb%7D", "mutation b"},
                      {"/?&query={a}&extensions={}", "query a"},
                      {"/?query={a}&extensions={", bad},
                      {"/?query={a}%2", bad},
                      {"/?query={a}%23%ff", bad},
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
  CHECK(outcome(read_graphql_request(post("Content-Type", "application/graphql"), "{a}#\xff")) ==
        bad);
  CHECK(outcome(read_graphql_request({.method = "PUT", .target = "/?query={a}"}, "")) == bad);
  for (const auto& head : {post("Content-Type", R"(application/json;;charset="utf-8")"),
                           post("Content-Encoding", "identity")}) {
    CHECK(outcome(read_graphql_request(head, R"({"query":"{a}"})")) == "query a");
  }
  auto two_types = post();
  two_types.fields.add("Content-Type", "application/graphql");
  CHECK(outcome(read_graphql_request(two_types, R"({"query":"{a}"})")) == bad);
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
                    {R"({"id":1,"error":{}})", "session response"},
                    {R"({"error":{},"params":{}})", bad},
                    {R"({"id":1})", bad},
                    {R"({"method":"p\u00efng"})", bad},
                    {R"({"method":"tools/call"})", bad},
                    {"[]", bad},
                    {long_batch(call), bad},
                    {"[[" + call + "]]", bad}};
  check_cases(cases,
              [](const std::string& body) { return outcome(read_mcp_request(post(), body)); });
  CHECK(outcome(read_mcp_request(post("Mcp-Name", "=?base64?YQ==?="), call)) == "tool a");
  CHECK(outcome(read_mcp_request(post("Mcp-Name", "b"), call)) == bad);
  CHECK(outcome(read_mcp_request(post("Mcp-Method", "ping"), call)) == bad);
  CHECK(outcome(read_mcp_request({.method = "GET"}, call)) == bad);
  CHECK(outcome(read_mcp_request({.method = "OPTIONS"}, "")).empty());
  CHECK(outcome(read_mcp_request(post("Content-Type", "text/plain"), call)) == bad);
  auto named = post("Mcp-Name", "a");
  CHECK(outcome(read_mcp_request(named, call)) == "tool a");
  named.fields.add("Mcp-Name", "b");
  CHECK(outcome(read_mcp_request(named, call)) == bad);
}

TEST_CASE("A batch that can't be answered call by call gets one error") {
  for (const auto& body :
       {"["s, "[1]"s, R"([{"method":"a","id":[]}])"s, long_batch(R"({"method":"a","id":1})")}) {
    CAPTURE(body);
    const auto errors = json_rpc_errors(body, "code", "why");
    CHECK_FALSE(errors.is_reply);
    CHECK(errors.text.starts_with(R"({"jsonrpc":"2.0","id":null,)"));
  }
  CHECK(graphql_errors("[", "code", "why").starts_with(R"({"errors":)"));
  CHECK(graphql_errors(long_batch("{}"), "code", "why").starts_with(R"({"errors":)"));
}

TEST_CASE("Method overrides are found in fields, queries, forms and JSON") {
  CHECK(join(method_overrides(post("x_http_method_override", "put, Post")), " ") == "PUT");
  const Cases targets{{"/?a=1&%5fMethod=d%65lete", "DELETE"},
                      {"/?a;.method=PUT&$httpMethod=PATCH", "PUT PATCH"},
                      {"/?_HttpMethod=A-B,,a-b&X-HTTP-Method=PUT", "A-B PUT"},
                      {"/?_method=a,b,c,d,e,f", "A B C D E"},
                      {"/?_method=a%20secret", "OTHER"},
                      {"/?method=PUT&payment_method=PUT", ""}};
  check_cases(targets, [](const std::string& target) {
    return join(method_overrides({.method = "POST", .target = target}), " ");
  });
  const auto finds = [](const char* type, std::string_view body) {
    return !BodyOverrideSearch::for_request(post("Content-Type", type)).value().search(body);
  };
  CHECK(finds("application/x-www-form-urlencoded", "a=1&%5Fmethod="));
  CHECK(!finds("application/x-www-form-urlencoded", "a=_method=1&payment_method=2"));
  CHECK(finds("multipart/form-data; boundary=b", "form-data; NAME=\"_method\"\r\n"));
  CHECK(!finds("multipart/form-data; boundary=b", "form-data; name=\"_methods\"\r\n"));
  CHECK(finds("multipart/form-data", "%20_method=PUT"));
  CHECK(finds("multipart/form-data; boundary=b", "nname=\t'\\_method'\r\n"));
  CHECK(!finds("multipart/form-data; boundary=b", "name=_method_a; name=_method.a\r\n"));
  CHECK(!BodyOverrideSearch::for_request(post("Content-Type", "text/plain")));
  for (const auto* body : {R"({"_method")", R"( {"a":{"b":[1,"]"]},"c":"\\", "\u005fMethod":)"}) {
    CHECK(finds("application/vnd.api+json", body));
  }
  for (const auto* body : {R"({"a":"_method"})", R"({"a":{"b":1,"_method":2}})", R"([1,"_method"])",
                           R"({"a":"\",\"_method\""})", R"({"_methods":1,"\u005":2})"}) {
    CHECK_FALSE(finds("application/json", body));
  }
  CHECK(finds("application/json; charset=UTF-16LE", ""));
}

}  // namespace
}  // namespace postern
