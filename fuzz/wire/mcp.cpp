// The input is the body of a POST.
#include "proxy/wire/content/mcp.hpp"

#include "proxy/core/json.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  RequestHead post{.method = "POST", .target = "/mcp"};
  post.fields.add("Content-Type", "application/json");
  ensure(json_rpc_errors(input, "code", "message").text.contains("\"jsonrpc\""), "it is answered");
  const auto actions = read_mcp_request(post, input);
  if (!actions) return;
  ensure(!actions->empty(), "a POST that is read has something to judge");
  for (const Action& action : *actions) {
    ensure(Action::parse(action.to_string()) == action, "an action reads back as itself");
  }
  if (const auto parsed = parse_json(input)) {
    const auto again = read_mcp_request(post, write_json(*parsed));
    ensure(!again || *again == *actions, "how the JSON is spelt changes nothing");
  }
}
