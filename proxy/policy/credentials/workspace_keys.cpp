#include "proxy/policy/credentials/workspace_keys.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

constexpr std::size_t most_offers = 16;

bool is_slot_of_key(const WorkspaceKey& key, const Place& place) {
  if (place.kind == PlaceKind::query) return is_among(key.queries, place.name);
  return place.kind == PlaceKind::header &&
         std::ranges::any_of(key.headers, [&place](const std::string& header) {
           return equals_ignoring_case(header, place.name);
         });
}

std::optional<CredentialScope> scope_of_offer(const WorkspaceKey& key, const Place& place,
                                              const Destination& destination,
                                              const RequestHead& request) {
  const bool bound = any_rule_names(key.hosts, destination);
  if (bound && !is_slot_of_key(key, place)) return std::nullopt;
  CredentialScope scope{.name = key.id, .hosts = key.hosts, .allow_foreign = true};
  if (!bound && key.asks) scope.hosts = {{.host = {destination.host, false, destination.port}}};
  if (key.signs) {
    // The host that is asked about stands for the service and the region.
    const auto signed_as = sigv4::Authorization::of(request);
    scope.aws.emplace();
    if (signed_as) scope.aws = {{signed_as->intent.service}, {signed_as->intent.region}};
  } else if (place.kind == PlaceKind::query) {
    scope.query = place.name;
  } else {
    scope.header = place.kind == PlaceKind::cookie ? "cookie" : to_lower(place.name);
  }
  return scope;
}

}  // namespace

std::vector<SessionCredential> offered_keys(std::span<const WorkspaceKey> keys,
                                            const Destination& destination,
                                            const RequestHead& request) {
  std::vector<SessionCredential> offers;
  if (keys.empty()) return offers;
  for_each_place(request, [&](const Place& place) {
    const bool takes_any = could_take_key(place);
    const auto takes = [&](const WorkspaceKey& key) {
      return key.for_http && (takes_any || is_slot_of_key(key, place));
    };
    if (place.doubtful || std::ranges::none_of(keys, takes)) return true;
    const CredentialText text(place.decoded_value());
    for (const WorkspaceKey& key : keys) {
      if (!takes(key) || !text.contains(key.placeholder)) continue;
      auto scope = scope_of_offer(key, place, destination, request);
      const auto is_same = [&scope](const SessionCredential& offer) {
        return offer.scope.name == scope->name && offer.scope.header == scope->header &&
               offer.scope.query == scope->query;
      };
      if (!scope || std::ranges::any_of(offers, is_same)) continue;
      offers.push_back({std::move(*scope), key.placeholder, CredentialStanding::lent});
      if (offers.size() == most_offers) return false;
    }
    return true;
  });
  return offers;
}

}  // namespace postern
