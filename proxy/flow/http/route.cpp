#include "proxy/flow/http/route.hpp"

#include "proxy/core/text.hpp"
#include "proxy/flow/peek.hpp"

namespace postern {
namespace {

// Gives the name as the origin is to see it: as it came, unless that is an odd spelling.
Verdict<std::string> agreed_name(std::string_view text, const Destination& destination,
                                 FlowNotes& notes) {
  const Hostname* expected = destination.host.name();
  if (expected != nullptr && text == expected->to_string()) return std::string(text);
  auto named = Authority::parse(text);
  if (!named) {
    return refuse(Reason::bad_request, "the request's host can't be read: {}",
                  named.error().message);
  }
  std::string canonical = named->host.to_authority();
  if (named->port) canonical += fmt::format(":{}", *named->port);
  if (named->host != destination.host ||
      named->port.value_or(destination.port) != destination.port) {
    notes.other_name = named->host != destination.host ? named->host.to_string() : canonical;
    return refuse(Reason::fronting_host, "the connection is to {}, but the request names {}",
                  destination.to_string(), canonical);
  }
  return equals_ignoring_case(text, canonical) ? std::string(text) : canonical;
}

}  // namespace

Verdict<> check_names(RequestHead& request, const Route& route, FlowNotes& notes) {
  const Destination& destination = route.destination;
  if (route.fronted_name) {
    notes.other_name = route.fronted_name->to_string();
    return std::unexpected(fronting_by_sni(destination, *route.fronted_name));
  }
  const auto host = request.fields.find("host");
  if (request.authority.empty() && !host) {
    const auto usual_port = route.transport == Transport::tls ? https_port : http_port;
    request.authority =
        destination.port == usual_port ? destination.host.to_authority() : destination.to_string();
  }
  if (!request.authority.empty()) {
    auto name = agreed_name(request.authority, destination, notes);
    if (!name) return pass(name);
    request.authority = std::move(*name);
  }
  if (host) {
    auto name = agreed_name(*host, destination, notes);
    if (!name) return pass(name);
    if (*name != *host) request.fields.set("host", *name);
    request.authority = std::move(*name);
  }
  return {};
}

}  // namespace postern
