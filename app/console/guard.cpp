#include "app/console/guard.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

// The other names, and any port, are for `ssh -L`. Nobody's DNS can rebind one of these.
bool is_console_authority(std::string_view authority) {
  const auto colon = authority.rfind(':');
  if (colon != std::string_view::npos && parse_integer<std::uint16_t>(authority.substr(colon + 1)))
    authority = authority.substr(0, colon);
  return authority == console_address().to_string() || authority == "localhost" ||
         authority == "127.0.0.1" || authority == "[::1]";
}

}  // namespace

std::optional<OwnReply> check_console_site(const RequestHead& head) {
  const auto host = head.fields.find("Host").value_or("");
  if (!head.authority.empty() || head.fields.count("Host") != 1 || !is_console_authority(host))
    return console_problem(403, "the console answers only to its own address and to localhost");
  const auto origin = head.fields.find("Origin");
  const auto site = head.fields.find("Sec-Fetch-Site").value_or("none");
  // A link from elsewhere may open the page, which holds nothing until it has the token.
  const bool opens_page = head.method == "GET" && head.target == "/";
  if ((origin && *origin != fmt::format("http://{}", host)) || head.fields.count("Origin") > 1 ||
      (site != "none" && site != "same-origin" && !opens_page)) {
    return console_problem(403, "another site may not use the console");
  }
  return {};
}

std::optional<OwnReply> check_console_token(const RequestHead& head, std::string_view token) {
  // Digests are compared, so the time taken says nothing about the token.
  const auto given = head.fields.find("Authorization").value_or("");
  if (sha256(given) == sha256(fmt::format("Bearer {}", token))) return {};
  return console_problem(401, "open the address that `postern console` printed, with its token");
}

void add_console_protections(Fields& fields) {
  fields.add("Content-Security-Policy",
             "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
             "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
             "require-trusted-types-for 'script'; trusted-types 'none'");
  fields.add("X-Content-Type-Options", "nosniff");
  // Under `no-referrer`, some browsers send `Origin: null` with the page's own POSTs.
  fields.add("Referrer-Policy", "same-origin");
  fields.add("Cross-Origin-Opener-Policy", "same-origin");
  fields.add("Cross-Origin-Resource-Policy", "same-origin");
  fields.add("Cache-Control", "no-store");
}

}  // namespace postern
