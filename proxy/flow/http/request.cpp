#include "proxy/flow/http/request.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/forwarder.hpp"
#include "proxy/flow/http/screening.hpp"
#include "proxy/flow/site/site.hpp"
#include "proxy/policy/credentials/aws.hpp"
#include "proxy/wire/http/websocket.hpp"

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

// Leaves `authority` and any Host field with the one name.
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

bool can_be_sent_twice(const RequestHead& request) {
  const auto& method = request.method;
  return !request.framing.has_body() &&
         (method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "PUT" ||
          method == "DELETE");
}

class RequestHandler {
 public:
  RequestHandler(Connection& connection, ScreenedExchange& client, const Route& route)
      : live_(connection.live()),
        client_(client),
        request_(client.request()),
        route_(route),
        flow_(connection.begin_request(
            attempt_of(route.destination, request_, route.transport == Transport::plain))),
        body_(client, live_.held_body_bytes),
        forwarder_(client, body_, flow_.outcome()) {}

  Task<> run() {
    auto grant = co_await admit();
    if (!grant) co_return co_await client_.turn_down(flow_, grant.error(), body_.held());
    const auto carried = co_await race(carry(*grant), interrupted());
    if (flow_.outcome().status == 401) {
      for (const auto& leased : leased_) live_.leases.reject(leased);
    }
    if (forwarder_.reply_ended()) co_return co_await see_reply_off();
    if (carried) co_return;
    if (!forwarder_.reply_begun()) co_return deny(flow_, client_, carried.error());
    break_off(flow_, client_, carried.error(), forwarder_.cut());
  }

 private:
  Task<Verdict<Grant>> admit() {
    if (auto room = live_.holdings->check_memory(); !room) {
      co_return refuse(Reason::limit_exceeded, "{}", room.error().message);
    }
    if (request_.method == "CONNECT") {
      co_return refuse(Reason::bad_request, "CONNECT can't be used inside an inspected connection");
    }
    if (auto agreed = check_names(request_, route_, flow_.notes()); !agreed) co_return pass(agreed);
    strip_hop_by_hop(request_.fields);
    if (is_websocket()) add_websocket_upgrade(request_.fields);
    if (auto chosen = choose_credentials(); !chosen) co_return pass(chosen);
    auto read = co_await client_.read_content(live_.session, flow_);
    if (!read) co_return pass(read);
    if (signer_of_body() != nullptr) {
      auto held = co_await body_.hold();
      if (!held) co_return pass(held);
      if (auto fit = check_signed_body(); !fit) co_return pass(fit);
    }

    auto grant = co_await unless(flow_.authorize(), client_.lost_interest());
    if (!grant) co_return refuse(Reason::prompt_timeout, "the client left before anyone answered");
    if (!*grant) co_return std::move(*grant);
    if (credentials_ != live_.session.credentials()) {
      if (auto chosen = choose_credentials(); !chosen) co_return pass(chosen);
      if (auto fit = check_signed_body(); !fit) co_return pass(fit);
    }
    flow_.announce_upload(bytes_in_head(request_), request_.framing);
    auto guarded = client_.guard_method(live_.session, flow_.attempt().value(), body_.held());
    if (!guarded) co_return pass(guarded);
    auto opened = co_await flow_.open(**grant);
    if (!opened) co_return pass(opened);
    co_return std::move(*grant);
  }

  Verdict<> choose_credentials() {
    credentials_ = live_.session.credentials();
    auto chosen = check_credentials(*credentials_, route_.destination, route_.transport, request_);
    if (!chosen) return pass(chosen);
    chosen_ = std::move(*chosen);
    flow_.notes().credentials.clear();
    for (const auto* credential : chosen_) {
      flow_.notes().credentials.push_back(credential->scope.name);
    }
    return {};
  }

  // The chosen credential whose signature takes the whole body, if there is one.
  const SessionCredential* signer_of_body() const {
    for (const auto* credential : chosen_) {
      if (credential->scope.aws && aws_signing_needs_body(request_)) return credential;
    }
    return nullptr;
  }

  Verdict<> check_signed_body() const {
    const auto* signer = signer_of_body();
    if (signer == nullptr) return {};
    if (!body_.is_held())
      return refuse(Reason::revoked, "the credentials have changed; send it again");
    return check_aws_body(signer->scope, request_, body_.held());
  }

  Task<Verdict<>> carry(const Grant& grant) {
    for (const auto* credential : chosen_) {
      auto leased = co_await live_.leases.obtain(*credential);
      if (!leased) co_return pass(leased);
      flow_.outcome().lease += (leased_.empty() ? "" : ",") + leased->lease->id;
      flow_.outcome().lease_ends =
          std::min(flow_.outcome().lease_ends, leased->lease->ttl_ends.value_or(WallTime::max()));
      leased_.push_back(std::move(*leased));
    }
    const auto mask = live_.leases.mask_for(route_.destination, *live_.session.credentials());
    flow_.outcome().unmasked = !mask;
    if (mask) offer_readable_encodings(request_.fields);

    for (int tries = 1;; ++tries) {
      const bool first_try = tries == 1;
      auto origin =
          co_await live_.origins.open(live_.session.dialer(), grant, security(), preference());
      if (!origin) co_return pass(origin);
      const Peer& peer = (*origin)->peer();
      if (auto reached = flow_.reached(peer); !reached) co_return reached;
      for (std::size_t at = 0; first_try && at < leased_.size(); ++at) {
        if (auto injected = inject(leased_[at], peer, request_, body_.held()); !injected)
          co_return injected;
      }
      auto forwarded = co_await forwarder_.run(**origin, mask);
      if (forwarded || tries == limits::origin_tries) co_return forwarded;
      const bool again = co_await prepare_retry(**origin, grant, first_try);
      if (!again) co_return forwarded;
    }
  }

  bool is_websocket() const { return flow_.attempt().value().websocket; }

  OriginPool::Security security() const {
    return route_.transport == Transport::tls ? OriginPool::Security::verified
                                              : OriginPool::Security::plain;
  }

  // The client's own version changes the request least.
  OriginPool::Preference preference() const {
    using enum OriginPool::Preference;
    if (is_websocket()) return http1_or_nothing;
    return request_.version == HttpVersion::http2 ? http2 : http1;
  }

  // Whether a request that failed can safely be sent again.
  Task<bool> prepare_retry(const OriginExchange& origin, const Grant& grant, bool first_try) {
    if (origin.refused()) co_return forwarder_.can_replay();
    if (!first_try) co_return false;
    if (origin.hints_at_http2() && !is_websocket()) {
      const bool switched =
          co_await live_.origins.switch_to_http2(live_.session.dialer(), grant, security());
      co_return switched&& can_be_sent_twice(request_);
    }
    if (!origin.went_stale() || !can_be_sent_twice(request_)) co_return false;
    live_.origins.close_idle(
        [this](const Peer& idle) { return idle.destination() == route_.destination; });
    co_return true;
  }

  // The flow lasts until the last byte has left, so that a drain waits for it, and the log tells of
  // a reply that was cut short.
  Task<> see_reply_off() {
    const bool sent = co_await unless(client_.reply_sent(), flow_.revoked());
    if (sent) co_return;
    flow_.refuse(flow_.why_revoked());
    client_.abort(Cut::reset);
  }

  // A client that has gone is no failure.
  Task<Verdict<>> interrupted() {
    const bool revoked = co_await unless(flow_.revoked(), client_.gone());
    if (revoked) co_return std::unexpected(flow_.why_revoked());
    co_return {};
  }

  LiveSession& live_;
  ScreenedExchange& client_;
  RequestHead& request_;
  const Route& route_;
  MemoryCharge head_charge_{2 * bytes_in_head(request_)};  // the attempt has a copy
  Flow flow_;
  RequestBody body_;
  Forwarder forwarder_;
  std::shared_ptr<const Session::Credentials> credentials_;  // what `chosen_` points into
  std::vector<const SessionCredential*> chosen_;
  std::vector<LeasedCredential> leased_;
};

}  // namespace

Refusal fronting_by_sni(const Destination& destination, const Host& server_name) {
  return refuse(Reason::fronting_sni, "the connection is to {}, but its TLS names {}",
                destination.to_string(), server_name.to_string())
      .error();
}

Task<> handle_request(Connection& connection, ClientExchange& client, const Route& route) {
  if (is_internal_site(route.destination)) {
    co_return co_await serve_internal_site(connection, client, route);
  }
  ScreenedExchange screened(client, connection.live().held_body_bytes);
  RequestHandler handler(connection, screened, route);
  co_await handler.run();
}

}  // namespace postern
