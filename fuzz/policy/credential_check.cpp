// Input: a byte of switches, then a target and `name:value` fields, one to a line. Byte 1 stands
// for the placeholder.
#include <bitset>

#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "target.hpp"

namespace postern {
namespace {

constexpr std::string_view placeholder = "postern_placeholder_0123456789abcdefghjkmnpqrstvwxyz";
constexpr std::string_view real_value = "REAL-4f9c1d7e";

enum Switch { in_query, in_cookie, always, foreign, plaintext, without_tls, other_host, trace };

RequestHead request_from(std::string_view text, bool is_trace) {
  const auto lines = split(text, '\n');
  RequestHead request{.method = is_trace ? "TRACE" : "GET", .target = "/" + std::string(lines[0])};
  for (const auto line : std::span(lines).subspan(1)) {
    const auto colon = line.find(':');
    if (colon != line.npos) request.fields.add(line.substr(0, colon), trim(line.substr(colon + 1)));
  }
  return request;
}

void check_only_slot_changed(const CredentialScope& scope, RequestHead before, RequestHead after) {
  if (scope.query) {
    ensure(before.path() == after.path(), "the path stays");
    ensure(before.fields == after.fields, "a query's credential changes no field");
    return;
  }
  before.fields.erase(scope.header);
  after.fields.erase(scope.header);
  ensure(before == after, "nothing changes but the slot");
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const std::bitset<8> on(static_cast<unsigned char>(input.front()));
  CredentialScope scope{.name = "api", .plaintext = on[plaintext], .allow_foreign = on[foreign]};
  scope.hosts.push_back({.host = *HostPattern::parse("api.test")});
  if (on[in_query]) scope.query = "key";
  if (on[in_cookie]) scope.header = "Cookie";
  if (on[always]) scope.always = "{}";
  const std::vector<SessionCredential> credentials{{scope, std::string(placeholder)}};
  const auto request = request_from(replace_all(input.substr(1), "\1", placeholder), on[trace]);

  const auto chosen = check_credentials(
      credentials, *Destination::parse(on[other_host] ? "other.test:443" : "api.test:443"),
      on[without_tls] ? Transport::plain : Transport::tls, request);
  if (!chosen) {
    ensure(!chosen.error().detail.contains(placeholder), "a refusal never quotes the placeholder");
    return;
  }
  if (chosen->empty()) return;
  ensure(chosen->size() == 1, "a credential is chosen once");
  ensure(!on[other_host] && !on[trace] && (!on[without_tls] || on[plaintext]),
         "a credential goes only where it may");

  auto filled = request;
  ensure(fill_slot(*chosen->front(), Secret(real_value), filled).has_value(),
         "a plain value fits the slot of a chosen credential");
  check_only_slot_changed(scope, request, filled);
  bool arrived = false;
  for_each_place(filled, [&](const Place& place) {
    arrived = CredentialText(place.decoded_value()).contains(real_value) ||
              place.name.contains(real_value);
    return !arrived;
  });
  ensure(arrived, "the value is in the request");
}

}  // namespace postern
