#include "proxy/flow/http/request.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/forwarder.hpp"
#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/flow/http/screening.hpp"
#include "proxy/flow/http/token_exchange.hpp"
#include "proxy/flow/memory.hpp"
#include "proxy/flow/site/site.hpp"
#include "proxy/policy/credentials/aws.hpp"
#include "proxy/policy/credentials/kinship.hpp"
#include "proxy/policy/credentials/other_slots.hpp"
#include "proxy/wire/http/connection_fields.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

bool can_be_sent_twice(const RequestHead& request) {
  const auto& method = request.method;
  return !request.framing.has_body() &&
         (method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "PUT" ||
          method == "DELETE");
}

// What follows such a switch could not be judged.
Refusal refusal_of_upgrade(std::string_view protocol, const Route& route) {
  const Rule tunnel{{route.destination.host, false, route.destination.port},
                    route.transport == Transport::tls ? Protocol::tls : Protocol::tcp};
  return {
      Reason::not_allowed,
      fmt::format("it asks to switch to {}, and an inspected connection can switch only to a "
                  "WebSocket; have the client use one, or leave this host uninspected, with no "
                  "credential or rule that needs its requests",
                  mentions_placeholder(protocol) ? "another protocol" : printable(protocol, 40)),
      "", describe(tunnel)};
}

class RequestWay {
 public:
  RequestWay(Connection& connection, ClientExchange& client, const Route& route)
      : connection_(connection),
        live_(connection.live()),
        client_(client),
        request_(client.request()),
        route_(route),
        flow_(connection.begin_request(
            attempt_of(route.destination, request_, route.transport == Transport::plain))) {}

  // However the phases end, the client hears of it here, and the flow's end logs it.
  Task<> run() {
    const auto carried = co_await race(phases(), interrupted());
    if (!is_open_) co_return co_await screening_.turn_down(carried.error());
    if (flow_.outcome().status == 401) {
      for (const auto& leased : leased_) {
        const SessionCredential& credential = *leased.credential;
        if (is_workspace_key(credential) || offers_.token_of(credential) != nullptr) continue;
        live_.leases.reject(leased);
      }
    }
    if (forwarder_.reply_ended()) co_return co_await see_reply_off();
    if (carried) co_return;
    if (!forwarder_.reply_begun()) co_return co_await screening_.turn_down(carried.error());
    break_off(flow_, client_, carried.error(), forwarder_.cut());
  }

 private:
  // The way of a request. Each phase can refuse, and takes what only the one before can give.
  Task<Verdict<>> phases() {
    if (auto clean = watch_head(); !clean) co_return clean;
    if (auto fit = check_limits(); !fit) co_return fit;
    if (auto agreed = check_names(request_, route_, flow_.notes()); !agreed) co_return agreed;
    if (auto head = read_head(); !head) co_return head;

    auto body = co_await read_body();
    if (!body) co_return body;
    prepare_to_observe();

    auto grant = co_await flow_.decide_or_ask(client_.lost_interest());
    if (!grant) co_return pass(grant);
    if (upgrade_refusal_) co_return std::unexpected(*upgrade_refusal_);
    if (auto current = check_again(); !current) co_return current;

    auto logged = co_await log(std::move(*grant));
    if (!logged) co_return pass(logged);

    auto onward = co_await judge_onward();
    if (!onward) co_return onward;

    auto leased = co_await lease();
    if (!leased) co_return leased;

    auto origin = co_await dial(*logged);
    if (!origin) co_return pass(origin);
    if (auto injected = inject_toward((*origin)->peer()); !injected) co_return injected;

    co_return co_await relay(std::move(*origin), *logged);
  }

  // First, so that no other refusal's record repeats a secret.
  Verdict<> watch_head() {
    needs_.watch = live_.session.workspace().watch();
    if (!needs_.watch) return {};
    request_.fields.erase("Sec-WebSocket-Extensions");
    return check_head_for_leak(*needs_.watch, request_, flow_);
  }

  Verdict<> check_limits() const {
    if (auto room = live_.holdings->check_memory(); !room) {
      return refuse(Reason::limit_exceeded, "{}", room.error().message);
    }
    if (request_.method != "CONNECT") return {};
    return refuse(Reason::bad_request, "CONNECT can't be used inside an inspected connection");
  }

  Verdict<> read_head() {
    if (const auto protocol = foreign_upgrade(request_)) {
      upgrade_refusal_ = std::make_unique<Refusal>(refusal_of_upgrade(*protocol, route_));
    }
    strip_hop_by_hop(request_.fields);
    if (is_websocket()) add_websocket_upgrade(request_.fields);
    // Once only: a key that appears while the request waits has had no question.
    if (auto offered = offers_.read_head(); !offered) return offered;
    return choose_credentials();
  }

  bool has_slot_in_body() const {
    return postern::has_slot_in_body(*credentials_, route_.destination, request_);
  }

  // A body in which a credential may stand, or that asks for tokens.
  Task<Verdict<>> read_keys_in_body() {
    if (!request_.framing.has_body()) co_return {};
    const bool to_realm = posts_to_realm(live_, route_, request_);
    const bool is_batch = posts_lfs_batch(request_) &&
                          (!chosen_.empty() || is_reserved(*credentials_, route_.destination));
    const bool must_fit = to_realm || is_batch || has_slot_in_body();
    // Its fields may ask for a token, though no challenge has named this place.
    const bool could_ask = !chosen_.empty() && posts_form(request_) &&
                           (request_.framing.kind != Framing::Kind::length ||
                            request_.framing.length <= limits::slot_body_bytes);
    if (!must_fit && !could_ask) co_return {};
    auto fits = co_await within(limits::judged_body_time, body_.hold_all(limits::slot_body_bytes));
    if (fits && !*fits) co_return pass(*fits);
    if (fits && !must_fit) co_return {};
    if (!fits || !**fits) {
      co_return refuse(Reason::limit_exceeded,
                       "its body must be read whole for a credential's sake, which takes at most "
                       "{} MiB and {} s",
                       limits::slot_body_bytes >> 20U, limits::judged_body_time.count());
    }
    if (auto offered = to_realm ? offers_.read_token_form(body_.held()) : Verdict<>(); !offered) {
      co_return offered;
    }
    co_return choose_credentials();
  }

  std::string_view whole_body() const { return body_.is_held() ? body_.held() : ""; }

  // As much as a slot, a rule, a signature or the watch for secrets needs.
  Task<Verdict<>> read_body() {
    auto read = co_await read_keys_in_body();
    if (!read) co_return read;
    read = co_await screening_.read_content();
    if (read && needs_.watch && request_.framing.has_body()) {
      read = co_await check_held_body_for_leak(*needs_.watch, request_, body_, flow_);
    }
    if (!read || signer_of_body() == nullptr) co_return read;
    auto held = co_await body_.hold();
    if (!held) co_return held;
    co_return check_signed_body();
  }

  // For the log and the session's summary, which say what was written even where no rule asks.
  void prepare_to_observe() {
    Observed& observed = flow_.outcome().observed;
    if (request_.path().ends_with("/git-receive-pack")) needs_.rejected = &observed.rejected;
    if (flow_.attempt().value().content) return;
    needs_.actions = &observed.actions;
    observed.actions = actions_in_head(request_);
  }

  // The credentials and the rules may have changed while the request waited.
  Verdict<> check_again() {
    if (credentials_ != live_.session.credentials()) {
      if (auto chosen = choose_credentials(); !chosen) return chosen;
      if (auto fit = check_signed_body(); !fit) return fit;
    }
    if (!body_.is_held() && has_slot_in_body()) {
      return refuse(Reason::revoked, "the credentials have changed; send it again");
    }
    auto must_search = screening_.guard_method();
    if (!must_search) return pass(must_search);
    needs_.guard_method = *must_search;
    return {};
  }

  Task<Verdict<LoggedGrant>> log(Grant grant) {
    flow_.announce_upload(bytes_in_head(request_), request_.framing);
    auto logged = co_await flow_.log(std::move(grant));
    is_open_ = logged.has_value();
    opened_.notify();
    co_return logged;
  }

  // What the request asks a model's provider to reach. The rest of a long one is judged as it goes.
  Task<Verdict<>> judge_onward() {
    needs_.model = screening_.model();
    if (needs_.model == nullptr) co_return {};
    co_return co_await needs_.model->judge_start();
  }

  Task<Verdict<>> lease() {
    for (const auto* credential : chosen_) {
      if (offers_.token_of(*credential) != nullptr) continue;
      Channel* supervisor = is_workspace_key(*credential) ? &live_.session.supervisor() : nullptr;
      auto leased = co_await live_.leases.obtain(*credential, supervisor);
      if (!leased) co_return pass(leased);
      flow_.outcome().lease += (leased_.empty() ? "" : ",") + leased->lease->id;
      flow_.outcome().lease_ends =
          std::min(flow_.outcome().lease_ends, leased->lease->ttl_ends.value_or(WallTime::max()));
      if (leased->identity) security_.identity = leased->identity;
      leased_.push_back(std::move(*leased));
    }
    if (auto taken = take_issued_tokens(); !taken) co_return taken;
    needs_.mask = live_.session.workspace().may_send_key_to(route_.destination)
                      ? live_.leases.mask()
                      : live_.leases.mask_for(route_.destination, *live_.session.credentials());
    flow_.outcome().unmasked = !needs_.mask;
    prepare_for_reply();
    co_return {};
  }

  Verdict<> take_issued_tokens() {
    for (const auto* credential : chosen_) {
      const IssuedToken* token = offers_.token_of(*credential);
      if (token == nullptr) continue;
      if (auto usable = offers_.check(*token); !usable) return usable;
      const WallTime ends = token->terms.provenance.lease_ends;
      flow_.outcome().lease_ends = std::min(flow_.outcome().lease_ends, ends);
      live_.leases.note_issued(token->value, route_.destination);
      // First, since a signature may cover its slot.
      const Lease lease{.value = {token->value}, .ttl_ends = ends};
      leased_.insert(leased_.begin(), {credential, std::make_shared<const Lease>(lease)});
    }
    return {};
  }

  void prepare_for_reply() {
    exchange_ = TokenExchange::recognise(live_, route_, request_, whole_body(), leased_, offers_);
    needs_.exchange = exchange_.get();
    // A part of the reply could hold a whole token.
    if (exchange_) request_.fields.erase("Range");
    if (needs_.reads_reply()) offer_readable_encodings(request_.fields);
    needs_.on_reply = [this](const ResponseHead& reply) {
      note_challenge(live_, route_, request_, reply);
      offers_.note_redirect(reply, flow_.attempt().value().path, chosen_);
    };
    needs_.before_reply = [this] { return news_shared(live_); };
  }

  Task<OriginPool::Opened> dial(const LoggedGrant& grant) {
    auto origin = co_await live_.origins.open(live_.session.dialer(), grant, security_, wish());
    if (!origin) co_return origin;
    if (auto reached = flow_.reached((*origin)->peer()); !reached) co_return pass(reached);
    co_return origin;
  }

  Verdict<> inject_toward(const Peer& peer) {
    for (const auto& leased : leased_) {
      if (auto ready = prepare_to_fill_body(leased.credential->scope); !ready) return ready;
      if (auto injected = inject(leased, peer, request_, body_.held_to_fill()); !injected)
        return injected;
    }
    offers_.stand_in_for_expired();
    return {};
  }

  Verdict<> prepare_to_fill_body(const CredentialScope& scope) {
    if (!scope.slot || scope.slot->kind == OtherSlot::Kind::path) return {};
    needs_.actions = nullptr;  // the value could be taken for a name
    if (needs_.model != nullptr) {
      return refuse(Reason::credential_unavailable,
                    "credential '{}' can't be put into a body that an `llm` rule reads",
                    scope.name);
    }
    // The body has been searched, and the value that joins it now may be one that is watched for.
    if (const auto watch = std::exchange(needs_.watch, nullptr)) {
      return watch->check(body_.take_trailers());
    }
    return {};
  }

  Task<Verdict<>> relay(std::unique_ptr<OriginExchange> origin, const LoggedGrant& grant) {
    for (int tries = 1;; ++tries) {
      auto forwarded = co_await forwarder_.run(*origin, needs_);
      if (forwarded || flow_.is_revoked() || tries == limits::origin_tries) co_return forwarded;
      const bool again = co_await prepare_retry(*origin, grant, tries == 1);
      if (!again) co_return forwarded;
      origin.reset();
      auto next = co_await dial(grant);
      if (!next) co_return pass(next);
      origin = std::move(*next);
    }
  }

  Verdict<> choose_credentials() {
    credentials_ = live_.session.credentials();
    with_offers_ = offers_.credentials();
    if (!with_offers_.empty()) {
      with_offers_.insert(with_offers_.begin(), credentials_->begin(), credentials_->end());
    }
    auto chosen = check_credentials(with_offers_.empty() ? *credentials_ : with_offers_,
                                    route_.destination, route_.transport, request_, whole_body());
    if (!chosen) return pass(chosen);
    chosen_ = std::move(*chosen);
    FlowNotes& notes = flow_.notes();
    notes.credentials.clear();
    for (const auto* credential : chosen_) {
      if (const IssuedToken* token = offers_.token_of(*credential)) {
        if (auto usable = offers_.check(*token); !usable) return usable;
        for (const Earner& earner : token->terms.provenance.earners)
          add_once(notes.earners, earner);
        continue;
      }
      add_once(is_workspace_key(*credential) ? notes.keys : notes.credentials,
               credential->scope.name);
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

  bool is_websocket() const { return flow_.attempt().value().websocket; }

  // The client's own version changes the request least.
  OriginPool::Preference preference() const {
    using enum OriginPool::Preference;
    if (is_websocket()) return http1_or_nothing;
    return request_.version == HttpVersion::http2 ? http2 : http1;
  }

  OriginPool::Wish wish() const {
    const Framing& framing = request_.framing;
    return {.client = &connection_.pool_client(),
            .preference = preference(),
            .logs_in = logs_connection_in(request_.fields),
            .repeatable = can_be_sent_twice(request_),
            .rewindable = framing.kind != Framing::Kind::streamed &&
                          framing.length <= limits::replayed_body_bytes};
  }

  // Whether a request that failed can safely be sent again.
  Task<bool> prepare_retry(const OriginExchange& origin, const LoggedGrant& grant, bool first_try) {
    if (origin.refused()) co_return forwarder_.rewind();
    if (!first_try) co_return false;
    if (origin.hints_at_http2() && !is_websocket()) {
      const bool switched =
          co_await live_.origins.switch_to_http2(live_.session.dialer(), grant, security_);
      if (!switched || can_be_sent_twice(request_)) co_return switched;
      const bool unread =
          co_await OriginPool::turns_http1_away(live_.session.dialer(), grant, security_);
      if (!unread) co_return false;
      co_return forwarder_.rewind();
    }
    if (!origin.went_stale() || !can_be_sent_twice(request_)) co_return false;
    live_.origins.distrust(route_.destination);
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

  // Of an open flow. A client that has gone is no failure.
  Task<Verdict<>> interrupted() {
    while (!is_open_) co_await opened_;
    const bool revoked = co_await unless(flow_.revoked(), client_.gone());
    if (revoked) co_return std::unexpected(flow_.why_revoked());
    co_return {};
  }

  Connection& connection_;
  LiveSession& live_;
  ClientExchange& client_;
  RequestHead& request_;
  const Route& route_;
  // The attempt has a copy of the head, and the phases' tasks take about twice as much as this.
  MemoryCharge charge_{(2 * bytes_in_head(request_)) + (3 * sizeof(RequestWay))};
  Flow flow_;
  RequestBody body_{client_, live_.held_body_bytes};
  Screening screening_{connection_, flow_, client_, body_};
  Forwarder forwarder_{client_, body_, flow_.outcome()};
  BodyNeeds needs_;
  OriginPool::Security security_{route_.transport == Transport::tls};
  bool is_open_ = false;
  Signal opened_;
  std::shared_ptr<const Session::Credentials> credentials_;
  Offers offers_{live_, route_, request_};
  // The credentials and then the offers; empty if there are no offers.
  Session::Credentials with_offers_;
  std::vector<const SessionCredential*> chosen_;  // points into one of those two
  std::vector<LeasedCredential> leased_;
  std::unique_ptr<TokenExchange> exchange_;
  std::unique_ptr<Refusal> upgrade_refusal_;  // given only if the policy has none of its own
};

}  // namespace

Task<> handle_request(Connection& connection, ClientExchange& client, const Route& route) {
  if (is_internal_site(route.destination)) {
    co_return co_await serve_internal_site(connection, client, route);
  }
  RequestWay way(connection, client, route);
  co_await way.run();
}

}  // namespace postern
