// MCP's streamable HTTP transport, as far as it says which tools and methods a request calls.
#pragma once

#include "proxy/wire/actions.hpp"
#include "proxy/wire/message.hpp"

namespace postern {

// The body decides. `Mcp-Method` and `Mcp-Name`, on which a gateway may route, must agree with it.
Verdict<std::vector<Action>> read_mcp_request(const RequestHead& head, std::string_view body);

struct JsonRpcErrors {
  std::string text;
  bool has_ids;  // otherwise no call waits for it, and only the HTTP status can tell the client
};

// An error for each call in `body`.
JsonRpcErrors json_rpc_errors(std::string_view body, std::string_view code,
                              std::string_view message);

}  // namespace postern
