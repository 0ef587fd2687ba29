#include "proxy/flow/http/token_exchange.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/policy/credentials/kinship.hpp"
#include "proxy/policy/credentials/places.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/content/judged_body.hpp"
#include "proxy/wire/content/method_override.hpp"
#include "proxy/wire/http/body_decoder.hpp"
#include "proxy/wire/secrets/coded_body.hpp"

namespace postern {
namespace {

// Servers behind a proxy build their own URLs from such headers.
bool could_steer_links(const RequestHead& request) {
  return std::ranges::any_of(request.fields, [](const Field& field) {
    constexpr std::array words{"forward", "host", "url", "uri", "original", "prefix", "script"};
    const auto name = to_lower(field.name);
    return name != "host" &&
           std::ranges::any_of(words, [&name](const char* word) { return name.contains(word); });
  });
}

// However it is spelled, so that no spelling brings a token inside.
bool could_be_realm_of(const IssuedTokens::Challenge& challenge, const Destination& destination,
                       const RequestHead& request) {
  const Link& realm = challenge.asked.realm;
  if (realm.destination != destination) return false;
  auto base = exact_path_pattern(realm.path);
  while (base.ends_with('/')) base.pop_back();
  const PathReadings path(request.path());
  return path.is_unreadable() ||
         path.could_match(base.empty() ? std::vector<std::string>{"/"}
                                       : std::vector{base, base + ".*", base + "/**"});
}

bool could_post_to_batch_path(const RequestHead& request) {
  static const std::array<std::string, 4> patterns{"/objects/batch", "/objects/batch.*",
                                                   "/**/objects/batch", "/**/objects/batch.*"};
  const auto text = request.path();
  if (!text.contains('%') && !to_lower(text).contains("batch")) return false;
  if (request.method != "POST" && method_overrides(request).empty()) return false;
  const PathReadings path(text);
  return path.is_unreadable() || path.could_match(patterns);
}

Rule rule_for_only(const Destination& destination) {
  return {.host = {destination.host, false, destination.port}};
}

// Those of a form. Nothing if they can't be read.
std::optional<std::vector<BodyField>> token_parameters(const RequestHead& request,
                                                       std::string_view body) {
  if (request.framing.has_body() &&
      (body.empty() || body_format_of(request.fields) != BodyFormat::form)) {
    return std::nullopt;
  }
  auto parameters = read_body_fields(request.fields, body);
  if (!parameters) return std::nullopt;
  return std::move(*parameters);
}

// `repository:NAME:ACTIONS`, `repository(CLASS):NAME:ACTIONS` or `registry:NAME:ACTIONS`.
bool is_registry_scope(std::string_view scope) {
  const auto [type, rest] = split_once(scope, ':');
  const auto [name, actions] = split_once(rest, ':');
  return (type == "repository" || type == "registry" || type.starts_with("repository(")) &&
         !name.empty() && !actions.empty();
}

// What only a registry's token endpoint is asked.
bool marks_token_request(const std::vector<BodyField>& parameters) {
  const bool has_service = std::ranges::count(parameters, "service", &BodyField::name) > 0;
  return std::ranges::any_of(parameters, [has_service](const BodyField& each) {
    return each.name == "offline_token" ||
           (has_service && each.name == "access_type" && each.value == "offline") ||
           (each.name == "scope" && std::ranges::any_of(split(each.value, ' '), is_registry_scope));
  });
}

bool is_plainly_no_token_reply(std::string_view text) {
  text = without_byte_order_mark(text);
  if (const auto document = parse_json(text)) return !document->is_object();
  return !to_lower(text).contains("token");
}

// So that a server which sends the request back can't be made to issue anything.
bool is_plain_lfs_batch(const RequestHead& request, std::string_view body) {
  const auto asked = parse_unambiguous_json(body);
  return check_plain_body(request.fields, "application/vnd.git-lfs+json") && asked &&
         read_lfs_batch(body) && !to_lower(write_json(*asked)).contains("\"header\":") &&
         request.query().empty();
}

Verdict<> decode_issuing_reply(const Fields& fields, std::string_view body, std::string& text) {
  const auto unreadable = [](std::string_view why) {
    return refuse(Reason::origin_failed, "the tokens in this reply can't be kept outside: {}", why);
  };
  auto decoder = BodyDecoder::open_for_reply(fields);
  if (!decoder) return unreadable(decoder.error().message);
  // A mere label may stand where a compression should be named.
  if (!decoder->has_coding() && fields.find("Content-Encoding")) {
    if (const auto marked = coding_marked_in(body)) decoder = BodyDecoder(*marked);
  }
  std::array<char, 16 * limits::kib> room;
  for (bool caught_up = true; !body.empty() || !caught_up;) {
    const auto step = decoder->step(body, room);
    if (!step) return unreadable(step.error().message);
    text += step->output;
    if (text.size() > limits::issuing_reply_bytes) return unreadable("it is too long");
    caught_up = step->caught_up;
  }
  if (!decoder->at_end()) return unreadable("it stops before its end");
  return {};
}

}  // namespace

void note_challenge(LiveSession& live, const Route& route, const RequestHead& request,
                    const ResponseHead& reply) {
  if (reply.status != 401 || !(request.path().starts_with("/v2/") || request.path() == "/v2")) {
    return;
  }
  const auto is_trusted_in_plain = [&route](const SessionCredential& credential) {
    return credential.scope.plaintext && any_rule_names(credential.scope.hosts, route.destination);
  };
  if (could_steer_links(request) || PathReadings(request.path()).is_unreadable() ||
      (route.transport == Transport::plain &&
       std::ranges::none_of(*live.session.credentials(), is_trusted_in_plain))) {
    return;
  }
  if (auto challenge = read_bearer_challenge(reply.fields)) {
    live.issued.note_challenge(route.destination, std::move(*challenge));
  }
}

bool posts_form(const RequestHead& request) {
  return request.method == "POST" && body_format_of(request.fields) == BodyFormat::form;
}

bool posts_to_realm(const LiveSession& live, const Route& route, const RequestHead& request) {
  const auto is_it = [&](const IssuedTokens::Challenge& challenge) {
    return could_be_realm_of(challenge, route.destination, request);
  };
  return posts_form(request) && std::ranges::any_of(live.issued.challenges(), is_it);
}

bool posts_lfs_batch(const RequestHead& request) {
  static const std::array<std::string, 2> in_lfs{"/lfs/**", "/**/lfs/**"};
  return could_post_to_batch_path(request) &&
         (to_lower(request.fields.find("Content-Type").value_or("")).contains("git-lfs") ||
          PathReadings(request.path()).could_match(in_lfs));
}

std::unique_ptr<TokenExchange> TokenExchange::recognise(LiveSession& live, const Route& route,
                                                        const RequestHead& request,
                                                        std::string_view body,
                                                        std::span<const LeasedCredential> leased,
                                                        const Offers& offers) {
  const auto is_for_lfs_api = [&offers](const LeasedCredential& each) {
    const IssuedToken* token = offers.token_of(*each.credential);
    return token != nullptr && !token->terms.batch_path.empty();
  };
  const bool is_batch = posts_lfs_batch(request) || (std::ranges::any_of(leased, is_for_lfs_api) &&
                                                     could_post_to_batch_path(request));
  const bool is_realm = std::ranges::any_of(live.issued.challenges(), [&](const auto& challenge) {
    return could_be_realm_of(challenge, route.destination, request);
  });
  const bool could_be_marked = !leased.empty() && (!request.query().empty() || posts_form(request));
  if (!is_batch && !is_realm && !could_be_marked) return nullptr;
  if (leased.empty() && route.transport == Transport::plain) return nullptr;
  auto exchange = std::make_unique<TokenExchange>(live, route, leased);
  exchange->note_provenance(request, offers);
  if (!(is_batch ? exchange->is_for_lfs(request, body)
                 : exchange->is_for_registry(request, body))) {
    return nullptr;
  }
  return exchange;
}

void TokenExchange::note_provenance(const RequestHead& request, const Offers& offers) {
  provenance_.plaintext = !leased_.empty();
  for (const LeasedCredential& each : leased_) {
    const SessionCredential& credential = *each.credential;
    if (!credential.placeholder.empty()) placeholders_.emplace_back(credential.placeholder);
    provenance_.plaintext = provenance_.plaintext && credential.scope.plaintext;
    provenance_.lease_ends =
        std::min(provenance_.lease_ends, each.lease->ttl_ends.value_or(WallTime::max()));
    const IssuedToken* token = offers.token_of(credential);
    if (token == nullptr) {
      add_once(provenance_.earners, {credential.scope.name, issuer_});
      continue;
    }
    for (const Earner& earner : token->terms.provenance.earners) {
      add_once(provenance_.earners, earner);
    }
    vouched_ = vouched_ && token->terms.vouched;
    follows_login_ = follows_login_ || token->terms.batch_path == request.path();
  }
}

bool TokenExchange::has_only_placeholders(const RequestHead& request) const {
  const auto is_named_for_key = [this](const Place& place) {
    const auto is_meant = [&place](std::string_view name) { return could_mean(place.name, name); };
    return std::ranges::any_of(*live_.session.credentials(), [&](const SessionCredential& each) {
      return std::ranges::any_of(each.scope.foreign_names, is_meant) ||
             std::ranges::any_of(split(each.scope.header, ','), is_meant);
    });
  };
  bool only = method_overrides(request).empty() && !could_steer_links(request);
  for_each_place(request, [&](const Place& place) {
    if (place.kind == PlaceKind::cookie ||
        (place.kind == PlaceKind::header && (could_take_key(place) || is_named_for_key(place)))) {
      only = only && CredentialText(place.decoded_value()).holds_only(placeholders_);
    }
    return only;
  });
  return only;
}

// Any other could hold a key.
bool TokenExchange::is_usual(const BodyField& parameter, const Link& realm) const {
  constexpr auto usual =
      std::to_array<std::string_view>({"service", "scope", "account", "client_id", "offline_token",
                                       "access_type", "grant_type", "username"});
  return parameter.value.empty() || is_among(usual, parameter.name) ||
         is_among(placeholders_, parameter.value) ||
         is_among(UrlQuery(realm.query).all(parameter.name), parameter.value);
}

bool TokenExchange::is_for_registry(const RequestHead& request, std::string_view body) {
  auto form = token_parameters(request, body);
  auto parameters = form.value_or(std::vector<BodyField>());
  for_each_place(request, [&parameters](const Place& place) {
    if (place.kind == PlaceKind::query) {
      parameters.push_back({std::string(place.name), place.decoded_value()});
    }
    return true;
  });
  const auto& credentials = *live_.session.credentials();
  bool is_challenged = false;
  bool is_wanted = !leased_.empty();
  for (const auto& challenge : live_.issued.challenges()) {
    if (!could_be_realm_of(challenge, issuer_, request) ||
        !speaks_for(live_.session, provenance_, issuer_, challenge.registry)) {
      continue;
    }
    is_challenged = true;
    const auto fits = [&](const BodyField& parameter) {
      return is_usual(parameter, challenge.asked.realm) &&
             (parameter.name != "service" || challenge.asked.service.empty() ||
              parameter.value == challenge.asked.service);
    };
    if (challenge.asked.realm.path != request.path() || !std::ranges::all_of(parameters, fits)) {
      continue;
    }
    add_once(registries_, rule_for_only(challenge.registry));
    is_wanted = is_wanted || is_reserved(credentials, challenge.registry);
  }
  if (!is_wanted || (!is_challenged && !marks_token_request(parameters))) return false;
  is_guessed_ = !is_challenged;
  realm_path_ = request.path();
  vouched_ = vouched_ && form && !registries_.empty() && has_only_placeholders(request);
  if (vouched_ || leased_.empty()) return vouched_;
  // It stays outside all the same, and may go where what earned it may.
  for (const LeasedCredential& each : leased_) {
    for (const Rule& rule : each.credential->scope.hosts) add_once(registries_, Rule{rule.host});
  }
  return true;
}

bool TokenExchange::is_for_lfs(const RequestHead& request, std::string_view body) {
  kind_ = IssuingReply::lfs;
  const auto endpoint = read_git_endpoint(request.method, request.target);
  const bool is_api =
      follows_login_ || (endpoint && endpoint->body == GitEndpoint::Body::lfs_batch);
  vouched_ =
      vouched_ && is_api && has_only_placeholders(request) && is_plain_lfs_batch(request, body);
  return !leased_.empty() || (vouched_ && is_reserved(*live_.session.credentials(), issuer_));
}

// Some LFS servers hand back the credential that they were given. Its own placeholder then keeps
// it within its own `hosts`.
std::optional<std::string> TokenExchange::as_echo(const FoundToken& found) const {
  const auto scheme = found.scheme.empty() ? "" : std::string(found.scheme) + ' ';
  const CredentialText text(scheme + std::string(found.value));
  for (const LeasedCredential& each : leased_) {
    const std::string& placeholder = each.credential->placeholder;
    const auto value = each.lease->value.secret.reveal();
    if (placeholder.starts_with(issued_placeholder_mark) || !text.contains(value)) continue;
    return text.replace(value, placeholder).value_or(scheme).substr(scheme.size());
  }
  return std::nullopt;
}

Verdict<std::string> TokenExchange::swap(const FoundToken& found) {
  if (++swapped_ > (kind_ == IssuingReply::lfs ? limits::reply_tokens : limits::request_tokens)) {
    return refuse(Reason::origin_failed, "the reply has too many tokens to keep outside");
  }
  TokenTerms terms{registries_, std::string(found.header), vouched_, "", provenance_};
  if (kind_ == IssuingReply::lfs) {
    if (auto echo = as_echo(found)) return std::move(*echo);
    terms = lfs_terms(live_.session, provenance_, issuer_, found);
    terms.vouched = terms.vouched && vouched_;
  } else {
    live_.leases.note_issued(Secret(found.value), issuer_);
    if (found.header.empty()) {
      terms.hosts = {rule_for_only(issuer_)};
      terms.hosts.front().paths = {exact_path_pattern(realm_path_)};
    }
  }
  return live_.issued.keep(found.value, std::move(terms), found.expires);
}

Verdict<std::string> TokenExchange::rewrite(ResponseHead& head, std::string_view body) {
  WipedString text;
  if (auto decoded = decode_issuing_reply(head.fields, body, text); !decoded) return pass(decoded);
  const TokenSwap swap_one = [this](const FoundToken& found) { return swap(found); };
  auto swapped = is_guessed_ && is_plainly_no_token_reply(text)
                     ? Verdict<std::string>(std::string(std::string_view(text)))
                     : swap_tokens(kind_, text, wall_now(), swap_one);
  if (!swapped) return swapped;
  for (const auto* name : {"Content-Encoding", "Transfer-Encoding", "Trailer", "ETag",
                           "Content-MD5", "Digest", "Content-Digest", "Repr-Digest"}) {
    head.fields.erase(name);
  }
  head.framing = {Framing::Kind::length, swapped->size()};
  head.fields.set("Content-Length", std::to_string(swapped->size()));
  const auto mask = live_.leases.mask();
  mask->apply(head);
  mask->apply(*swapped);
  return swapped;
}

}  // namespace postern
