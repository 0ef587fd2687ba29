// `http://postern.internal/`, which the proxy answers itself on every port. No rule applies to it,
// it is never dialled or asked about, and as nothing leaves, its requests are not logged,
// except those for a signature.
#pragma once

#include "proxy/flow/http/request.hpp"
#include "proxy/net/http/server.hpp"

namespace postern {

bool is_internal_site(const Destination& destination);

// What a page is given. The pages are listed in site.cpp.
struct InternalRequest {
  Connection& connection;
  ClientExchange& client;
  std::string name;  // what stands for `{...}` in the page's pattern

  bool has_parameter(std::string_view name) const;
};

Task<> serve_internal_site(Connection& connection, ClientExchange& client, const Route& route);

}  // namespace postern
