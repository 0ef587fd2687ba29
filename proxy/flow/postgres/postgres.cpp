#include "proxy/flow/postgres/postgres.hpp"

#include <array>

#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/memory.hpp"
#include "proxy/flow/postgres/client_side.hpp"
#include "proxy/flow/postgres/masked_stream.hpp"
#include "proxy/flow/postgres/origin_side.hpp"
#include "proxy/flow/postgres/steps.hpp"
#include "proxy/policy/credentials/database.hpp"

namespace postern::postgres {
namespace {

// Data could hold a shorter one by chance, and masking would change it.
constexpr std::size_t shortest_masked_password = 12;

// Not the session's mask, which has `USER:PASSWORD` whole, and other credentials of any length.
std::shared_ptr<const Mask> mask_of(SessionState& state, const Secret& password) {
  std::erase_if(state.masks, [](const auto& entry) { return entry.second.expired(); });
  auto& shared = state.masks[sha256(password.reveal())];
  auto mask = shared.lock();
  if (!mask) shared = mask = std::make_shared<const Mask>(std::array{password});
  return mask;
}

// Whatever Postern waits for in a login has this one limit on each side.
template <class T>
Task<Verdict<T>> in_time(Task<Verdict<T>> step, Reason reason, std::string_view who) {
  auto done = co_await within(limits::handshake_time, std::move(step));
  if (!done) co_return refuse(reason, "the {} took too long to log in", who);
  co_return std::move(*done);
}

Task<> refuse_client(Flow& flow, ClientSide& client, const Refusal& cause) {
  if (const auto& name = client.fronted_name()) flow.notes().other_name = name->to_string();
  const Refusal refusal = flow.refuse(cause);
  const Attempt connection{flow.attempt().value().destination};
  return client.turn_away(refusal.reason, denial_text(connection, refusal));
}

// The key that a client cancels with. It is worth nothing outside its session.
class CancelKey {
 public:
  CancelKey(SessionState& state, Backend backend, Version version) : state_(state) {
    // Programs compare the process id with pg_backend_pid(), so that stays.
    do {
      bytes_ = backend.key.substr(0, 4) + random_bytes(version == Version::v3_0 ? 4 : 32);
    } while (state_.backends.contains(bytes_));
    state_.backends.emplace(bytes_, std::move(backend));
  }
  CancelKey(const CancelKey&) = delete;
  CancelKey& operator=(const CancelKey&) = delete;
  ~CancelKey() { state_.backends.erase(bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  SessionState& state_;
  std::string bytes_;
};

class LoginWay {
 public:
  LoginWay(Connection& connection, ClientSide& client, const Destination& destination,
           Startup startup)
      : live_(connection.live()),
        client_(client),
        destination_(destination),
        startup_(std::move(startup)),
        flow_(connection.begin_request(
            login_attempt(destination, std::make_shared<const Content>(content_of(startup_))))) {}

  Task<> run() {
    const auto opened = co_await unless(phases(), flow_.revoked());
    if (!opened) co_return co_await refuse_client(flow_, client_, flow_.why_revoked());
    if (!*opened) {
      if (client_.has_left()) co_return;
      co_return co_await refuse_client(flow_, client_, opened->error());
    }
    if (!**opened) co_return co_await client_.stream().close_gracefully();

    auto origin = std::move(server_.value().stream);
    if (masks_data()) {
      origin = std::make_unique<MaskedStream>(std::move(origin), mask_);
    }
    startup_ = Startup();
    account_ = Account();
    const auto carried =
        co_await unless(relay(client_.stream(), *origin, flow_.outcome().traffic), flow_.revoked());
    if (!carried) {
      flow_.refuse(flow_.why_revoked());
    } else if (!*carried) {
      flow_.refuse(broken_relay(*origin, carried->error()));
    }
  }

 private:
  bool masks_data() const {
    return mask_ && account_.password.reveal().size() >= shortest_masked_password;
  }

  // The way of a login, up to its relay. False if the server has said no, and the client has that.
  Task<Verdict<bool>> phases() {
    if (auto fit = check_startup(); !fit) co_return pass(fit);
    auto taken = co_await in_time(take_password(), Reason::limit_exceeded, "client");
    if (!taken) co_return pass(taken);
    auto grant = co_await flow_.decide_or_ask(client_.stream().socket().hung_up());
    if (!grant) co_return pass(grant);
    // The credentials may have changed while a question was open.
    if (auto current = choose_credential(); !current) co_return pass(current);
    auto logged = co_await flow_.log(std::move(*grant));
    if (!logged) co_return pass(logged);
    auto leased = co_await lease();
    if (!leased) co_return pass(leased);
    auto dialled = co_await dial(*logged);
    if (!dialled) co_return pass(dialled);
    co_return co_await in_time(log_in(), Reason::origin_failed, "server");
  }

  Verdict<> check_startup() {
    if (const auto& watch = live_.session.workspace().watch()) {
      if (auto clean = watch->check(write_startup(startup_, startup_.user)); !clean) {
        flow_.set_content(nullptr);
        return clean;
      }
    }
    if (auto room = live_.holdings->check_memory(); !room) {
      return refuse(Reason::limit_exceeded, "{}", room.error().message);
    }
    return check_options(startup_, destination_.host);
  }

  DatabaseLogins logins() const {
    return {*live_.session.credentials(), live_.session.workspace().keys(), destination_,
            startup_.user};
  }

  Task<Verdict<>> take_password() {
    const auto expected = logins().expected();
    auto password = co_await client_.take_password(startup_, expected);
    if (!password) co_return pass(password);
    if (!*password) co_return std::unexpected(logins().foreign());
    account_ = {startup_.user, std::move(**password)};
    // After this, libpq takes an error as final, and does not try again without TLS.
    client_.stream().send(write_authentication(Authentication::ok));
    if (const auto& watch = live_.session.workspace().watch()) {
      if (auto clean = watch->check(account_.password.reveal()); !clean) co_return clean;
    }
    co_return choose_credential();
  }

  Verdict<> choose_credential() {
    auto chosen = logins().check(account_.password);
    if (!chosen) return pass(chosen);
    if (credential_ && !*chosen) return refuse(Reason::revoked, "its credential is gone");
    credential_ = std::move(*chosen);
    if (!credential_) return {};
    FlowNotes& notes = flow_.notes();
    (is_workspace_key(*credential_) ? notes.keys : notes.credentials) = {credential_->scope.name};
    return {};
  }

  Task<Verdict<>> lease() {
    if (!credential_) co_return {};
    Channel* supervisor = is_workspace_key(*credential_) ? &live_.session.supervisor() : nullptr;
    auto leased = co_await live_.leases.obtain(*credential_, supervisor);
    if (!leased) co_return pass(leased);
    const Lease& lease = *leased->lease;
    flow_.outcome().lease = lease.id;
    flow_.outcome().lease_ends = lease.ttl_ends.value_or(WallTime::max());

    const CredentialScope& scope = credential_->scope;
    const auto value = lease.value.secret.reveal();
    const auto [user, password] =
        scope.user ? std::pair(std::string_view(*scope.user), value) : split_once(value, ':');
    if (user.empty() || password.empty() || value.contains('\0')) {
      co_return credential_unavailable(
          scope.name, scope.user ? "its value is no password" : "its value is no USER:PASSWORD");
    }
    account_ = {std::string(user), Secret(password)};
    mask_ = mask_of(live_.postgres, account_.password);
    if (supervisor == nullptr) leased_ = std::move(*leased);
    co_return {};
  }

  Task<Verdict<>> dial(const LoggedGrant& grant) {
    auto encryption = Encryption::required;
    if (credential_ && credential_->scope.plaintext) {
      encryption = client_.has_tls() ? Encryption::if_offered : Encryption::none;
    }
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reload replaces the session's
    const auto dialer = live_.session.dialer();
    auto dialled = co_await dial_server(*dialer, grant, encryption);
    if (!dialled) co_return pass(dialled);
    co_return flow_.reached(server_.emplace(std::move(*dialled)).peer);
  }

  Task<Verdict<bool>> log_in() {
    Dialled& server = server_.value();
    const auto greeting = write_startup(startup_, account_.user);
    const auto own_bytes = greeting.size() + (credential_ ? 0 : account_.password.reveal().size());
    if (auto counted = flow_.outcome().traffic.count_out(own_bytes); !counted) {
      co_return pass(counted);
    }
    server.stream->send(greeting);
    auto rejection = co_await authenticate(live_.postgres, server, account_);
    if (!rejection) co_return pass(rejection);
    while (true) {
      Result<Message> message = rejection->value_or(Message());
      if (!*rejection) message = co_await receive_message(*server.stream);
      if (!message) co_return failed_login(message.error().message);
      const Type type = message->type;
      if (auto passed = pass_on(std::move(*message)); !passed) co_return pass(passed);
      if (type == Type::ready || type == Type::error) co_return type == Type::ready;
      const auto drained = co_await client_.stream().drain();
      if (!drained) co_return refuse(Reason::bad_request, "the client left during the login");
    }
  }

  // What the server says before the first query.
  Verdict<> pass_on(Message message) {
    if (message.type == Type::backend_key && is_cancel_key(message.body)) {
      Backend backend{flow_.attempt().value(), flow_.consent(), std::move(message.body),
                      server_.value().peer.verified()};
      message.body = key_.emplace(live_.postgres, std::move(backend), startup_.version).bytes();
      share_news(live_);
    } else if (message.type == Type::error || message.type == Type::notice) {
      if (mask_) mask_->apply(message.body);
      if (message.type == Type::error) note_rejection(error_code(message.body));
    } else if (message.type == Type::parameter) {
      if (masks_data()) mask_->apply(message.body);
    } else if (message.type != Type::ready) {
      return failed_login("it sent a message that has no place there");
    }
    flow_.outcome().traffic.count_in(message.size());
    client_.stream().send(write_message(message.type, message.body));
    return {};
  }

  void note_rejection(std::string_view sqlstate) {
    constexpr std::string_view wrong_password = "28P01";
    if (leased_ && sqlstate == wrong_password) live_.leases.reject(*leased_);
    flow_.refuse(failed_login("it answered with SQLSTATE " + printable(sqlstate, 5)).error());
  }

  LiveSession& live_;
  ClientSide& client_;
  const Destination& destination_;
  Startup startup_;
  Flow flow_;
  Account account_;  // the client's, and after the lease the real one
  std::optional<SessionCredential> credential_;
  std::optional<LeasedCredential> leased_;  // from the broker
  std::shared_ptr<const Mask> mask_;
  std::optional<Dialled> server_;
  std::optional<CancelKey> key_;
};

// The way of a cancel request.
Task<Verdict<>> send_cancel(Session& session, Flow& flow, Stream& client, Backend backend) {
  auto grant = co_await flow.decide_or_ask(client.socket().hung_up());
  if (!grant) co_return pass(grant);
  auto logged = co_await flow.log(std::move(*grant));
  if (!logged) co_return pass(logged);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reload replaces the session's
  const auto dialer = session.dialer();
  const auto encryption = backend.verified ? Encryption::required : Encryption::none;
  auto server = co_await dial_server(*dialer, *logged, encryption);
  if (!server) co_return pass(server);
  if (auto reached = flow.reached(server->peer); !reached) co_return reached;
  const auto request = write_cancel_request(backend.key);
  if (auto counted = flow.outcome().traffic.count_out(request.size()); !counted) co_return counted;
  server->stream->send(request);
  // The close tells the client that its next query can't be the one that is cancelled.
  co_await within(limits::handshake_time, server->stream->discard_input());
  co_return {};
}

Task<> serve_cancel(Connection& connection, ClientSide& client, const Destination& destination,
                    std::string key) {
  const auto& backends = connection.live().postgres.backends;
  const auto found = backends.find(key);
  const bool is_known = found != backends.end() && found->second.login.destination == destination;
  Attempt attempt = is_known ? found->second.login : login_attempt(destination, nullptr);
  attempt.method = "CANCEL";
  {
    Flow flow = connection.begin_request(std::move(attempt));
    if (is_known) {
      flow.share_consent(found->second.consent);
      auto sending = send_cancel(connection.session(), flow, client.stream(), found->second);
      const auto sent = co_await unless(std::move(sending), flow.revoked());
      if (!sent || !*sent) flow.refuse(sent ? sent->error() : flow.why_revoked());
    } else {
      flow.refuse({Reason::bad_request, "no open connection of this session has that cancel key"});
    }
  }
  co_await client.stream().close_gracefully();
}

}  // namespace
}  // namespace postern::postgres

namespace postern {

Task<> serve_postgres(Connection& connection, std::unique_ptr<Stream> client,
                      Destination destination) {
  connection.confirm(*client);
  postgres::ClientSide side(connection.live(), std::move(client), destination);
  auto greeting = co_await postgres::in_time(side.greet(), Reason::limit_exceeded, "client");
  if (!greeting) {
    if (side.has_left()) co_return;
    Flow flow = connection.begin_request(
        Attempt{.destination = destination, .protocol = Protocol::postgres});
    co_await postgres::refuse_client(flow, side, greeting.error());
  } else if (auto* cancel = std::get_if<postgres::CancelRequest>(&*greeting)) {
    co_await postgres::serve_cancel(connection, side, destination, std::move(cancel->key));
  } else {
    postgres::LoginWay way(connection, side, destination,
                           std::get<postgres::Startup>(std::move(*greeting)));
    co_await way.run();
  }
}

Task<> refuse_postgres(Connection& connection, std::unique_ptr<Stream> client,
                       Destination destination, Refusal refusal) {
  Flow flow = connection.begin_tunnel(destination);
  refusal = flow.refuse(std::move(refusal));
  postgres::ClientSide side(connection.live(), std::move(client), destination);
  co_await within(limits::handshake_time, side.greet());
  co_await side.turn_away(refusal.reason, denial_text(flow.attempt(), refusal));
}

}  // namespace postern
