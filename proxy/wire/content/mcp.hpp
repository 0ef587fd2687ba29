// MCP's streamable HTTP transport, as far as it says which tools and methods a request calls.
#pragma once

#include "proxy/wire/content/actions.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// The body decides. `Mcp-Method` and `Mcp-Name`, on which a gateway may route, must agree with it.
Verdict<std::vector<Action>> read_mcp_request(const RequestHead& head, std::string_view body);

struct JsonRpcErrors {
  std::string text;
  // Whether it goes with status 200. It doesn't if no call waits for it, or the headers are at
  // fault.
  bool is_reply;
};

// An error for each call in `body`. `fault` is why that could not be read, if it could not.
JsonRpcErrors json_rpc_errors(std::string_view body, std::string_view code,
                              std::string_view message, const std::optional<Refusal>& fault = {});

}  // namespace postern
