// The input is tried as the body of a push, of GraphQL and of MCP, as the reply to a push, and as
// the actions in a record.
#include "proxy/wire/content/observation.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/wire/content/write_tally.hpp"
#include "target.hpp"

namespace postern {
namespace {

std::vector<Action> observed_in_steps(const RequestHead& head, std::string_view body,
                                      std::size_t step) {
  auto observer = ActionObserver::for_request(head).value();
  while (true) {
    const auto piece = body.substr(0, step);
    body.remove_prefix(piece.size());
    if (auto actions = observer.feed(piece)) return *actions;
    ensure(!piece.empty(), "a whole body is decided");
    ensure(observer.held_bytes() <= limits::observed_body_bytes, "what is held is bounded");
  }
}

std::vector<std::string> rejected_in_steps(std::string_view reply, std::size_t step) {
  PushReportReader reader;
  std::vector<std::string> rejected;
  for (std::size_t at = 0; at < reply.size(); at += step)
    reader.feed(reply.substr(at, step), rejected);
  return rejected;
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto* target : {"/a/git-receive-pack", "/graphql", "/mcp"}) {
    RequestHead head{.method = "POST", .target = target};
    head.fields.add("Content-Type", "application/json");
    ensure(observed_in_steps(head, input, 1) == observed_in_steps(head, input, input.size()),
           "where a body is split changes nothing");
  }
  const auto rejected = rejected_in_steps(input, input.size());
  ensure(rejected == rejected_in_steps(input, 1) && rejected == rejected_in_steps(input, 7),
         "where a reply is split changes nothing");

  WriteTally tally;
  tally.add({.host = "a.test", .method = "POST", .path = "/a", .actions = std::string(input)});
  const auto entries = tally.entries();
  ensure(entries.size() <= 5 * (2 * limits::written_entries + 1), "the tally is bounded");
  for (const Written& entry : entries) {
    ensure(entry.count >= entry.refused + entry.unconfirmed, "each flow has one outcome");
  }
}

}  // namespace postern
