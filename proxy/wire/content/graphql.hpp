// GraphQL over HTTP, as far as it says which root fields a request could run.
#pragma once

#include "proxy/wire/content/actions.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// The root fields of every operation, whichever `operationName` or a directive would choose.
Verdict<std::vector<Action>> read_graphql_document(std::string_view document);

// A GET, or a POST of one request, a batch or a bare document. A request with neither a body nor a
// query has no actions.
Verdict<std::vector<Action>> read_graphql_request(const RequestHead& head, std::string_view body);

// A reply with one error for each request in `body`.
std::string graphql_errors(std::string_view body, std::string_view code, std::string_view message);

}  // namespace postern
