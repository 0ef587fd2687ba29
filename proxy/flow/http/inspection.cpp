#include "proxy/flow/http/inspection.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/request.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/flow/postgres/postgres.hpp"
#include "proxy/flow/ssh/ssh.hpp"
#include "proxy/net/http/http1_client.hpp"
#include "proxy/net/http/http2_client.hpp"
#include "proxy/wire/postgres/startup.hpp"

namespace postern {
namespace {

std::string tunnel_rule(const Destination& destination, Protocol protocol) {
  return describe(Rule{.host = {destination.host, false, destination.port}, .protocol = protocol});
}

Task<bool> serve_http1_request(Connection& connection, Stream& stream, const Route& route) {
  Http1ClientExchange client(stream, &connection.session().parting());
  const auto read = co_await client.read_request();
  if (read) {
    co_await handle_request(connection, client, route);
  } else {
    Flow flow = connection.begin_request(Attempt{route.destination});
    deny(flow, client, read.error());
  }
  co_return co_await client.conclude();
}

class Counted {
 public:
  explicit Counted(std::size_t& count) : count_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::size_t& count_;
};

class Inspection {
 public:
  Inspection(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
             std::unique_ptr<Refusal> refusal)
      : connection_(connection),
        stream_(std::move(stream)),
        route_{std::move(destination), Transport::plain},
        refusal_(std::move(refusal)) {}

  Task<> run() {
    auto opening = co_await peek_opening(*stream_, patience(limits::silence_time));
    if (opening != Opening::tls) co_await connection_.program_settled();
    if (opening == Opening::other && opens_as_ssh(*stream_)) {
      co_return co_await refuse_ssh(connection_, std::move(stream_), route_.destination,
                                    refusal_.get());
    }
    if (opening == Opening::tls) {
      const bool secured = co_await terminate_tls();
      if (!secured) co_return;
      co_await connection_.program_settled();
      opening = co_await peek_opening(*stream_, patience(limits::handshake_time));
    }
    if (opening == Opening::other && route_.transport == Transport::plain &&
        postgres::opens_greeting(stream_->input().view())) {
      co_return co_await refuse_postgres(connection_, std::move(stream_), route_.destination,
                                         refusal_of_database());
    }
    if (opening == Opening::http2) co_await serve_streams();
    if (opening != Opening::http1) {
      if (opening != Opening::http2) log_lack_of_http(opening);
      co_await stream_->close_gracefully();
      co_return;
    }
    for (bool open = true; open;) {
      open = co_await await_http1_request(*stream_, &parting());
      if (!open) co_await stream_->close_gracefully();
      if (open) open = co_await serve_http1_request(connection_, *stream_, route_);
    }
  }

 private:
  Task<> serve_streams() {
    Http2Handler handler = [this](ClientExchange& client, const Verdict<>& read) {
      return serve_stream(client, read);
    };
    const auto served =
        co_await serve_http2(*stream_, std::move(handler), await_drain(), &parting());
    if (!served) log_refusal(served.error());
    if (refusal_ && connection_.flows() == 0) log_refusal(*refusal_);
  }

  Task<> serve_stream(ClientExchange& client, const Verdict<>& read) {
    const Counted here(open_streams_);
    const Counted in_session(connection_.live().http2_requests);
    if (read && connection_.live().http2_requests <= limits::http2_requests) {
      co_await handle_request(connection_, client, route_);
      co_return;
    }
    Flow flow = connection_.begin_request(Attempt{route_.destination});
    if (!read) co_return deny(flow, client, read.error());
    deny(flow, client, {Reason::limit_exceeded, "this session has too many requests under way"});
  }

  // An HTTP/2 client sends while it reads. A socket that has been closed answers that with a reset,
  // which destroys the rest of the reply, so a connection in use must be closed in order.
  Task<> await_drain() {
    LiveSession& live = connection_.live();
    while (!live.draining) co_await live.drain_began;
    if (open_streams_ > 0 || stream_->socket().has_undelivered()) {
      holding_drain_.emplace(live.connections_to_drain);
    }
  }

  Parting& parting() const { return connection_.session().parting(); }

  bool on_web_port() const {
    return route_.destination.port == http_port || route_.destination.port == https_port;
  }

  // Browsers connect ahead of need. Elsewhere, a silent client is waiting for the server to speak.
  Task<> patience(Clock::duration elsewhere) const {
    return on_web_port() && !refusal_ ? parting().patience(limits::client_idle_time)
                                      : sleep_for(elsewhere);
  }

  Task<bool> terminate_tls() {
    auto hello = co_await peek_client_hello(*stream_);
    if (!hello || refusal_ || hello->server_name != route_.destination.host) {
      co_await connection_.program_settled();  // for the record that may follow
    }
    if (!hello) {
      log_refusal(hello.error());
      co_return false;
    }
    const Host name = hello->server_name.value_or(route_.destination.host);
    // No certificate is made that holds a secret.
    if (auto clean = connection_.session().workspace().check_name(name); !clean) {
      log_refusal(clean.error());
      co_return false;
    }
    if (name != route_.destination.host) {
      // The handshake goes on under that name, so that the client can read why it is refused.
      route_.fronted_name = name;
      log_refusal(fronting_by_sni(route_.destination, name));
    }
    LeafCache& leaves = connection_.live().leaves;
    auto chain = co_await leaves.leaf_for(name);
    if (!chain) {
      log_refusal({Reason::credential_unavailable, "no certificate: " + chain.error().message});
      co_return false;
    }
    const auto scope = connection_.session().id() + " " + name.to_string();
    auto secured = leaves.tls().accept(std::move(stream_), **chain, scope, Alpn::http1_or_http2);
    const auto shaken = co_await within(limits::handshake_time, secured->handshake());
    if (!shaken || !*shaken) {
      co_await connection_.program_settled();
      log_failed_handshake(shaken ? shaken->error().message : "it took too long");
      co_return false;
    }
    stream_ = std::move(secured);
    route_.transport = Transport::tls;
    co_return true;
  }

  void log_failed_handshake(std::string_view cause) {
    if (refusal_) return log_refusal(*refusal_);
    log_refusal({Reason::bad_request,
                 fmt::format("the client did not finish TLS ({}); if it rejects Postern's "
                             "certificate, have it trust the CA, or leave this host uninspected",
                             cause),
                 "", tunnel_rule(route_.destination, Protocol::tls)});
  }

  void log_lack_of_http(std::optional<Opening> opening) {
    const bool said_nothing = opening ? *opening == Opening::need_more : on_web_port();
    if (!said_nothing || refusal_) log_refusal(lack_of_http(said_nothing));
  }

  // A tunnel would send the server a placeholder for its password.
  Refusal refusal_of_database() const {
    Refusal refusal = lack_of_http(false);
    const Session& session = connection_.session();
    const auto logs_in = [this](const SessionCredential& credential) {
      return any_rule_names(credential.scope.hosts, route_.destination);
    };
    if (!refusal.suggestion.empty() && (session.workspace().has_database_at(route_.destination) ||
                                        std::ranges::any_of(*session.credentials(), logs_in))) {
      refusal.suggestion = tunnel_rule(route_.destination, Protocol::postgres);
    }
    return refusal;
  }

  Refusal lack_of_http(bool said_nothing) const {
    Refusal refusal = refusal_ ? *refusal_ : Refusal{Reason::protocol_mismatch};
    if (!refusal_) refusal.detail = "this is not HTTP, and no rule allows another protocol";
    if (!said_nothing && (!refusal_ || !refusal.suggestion.empty())) {
      const auto protocol = route_.transport == Transport::tls ? Protocol::tls : Protocol::tcp;
      refusal.suggestion = tunnel_rule(route_.destination, protocol);
    }
    return refusal;
  }

  void log_refusal(const Refusal& refusal) {
    if (std::exchange(logged_, true)) return;
    Flow flow = connection_.begin_tunnel(route_.destination);
    if (route_.fronted_name) flow.notes().other_name = route_.fronted_name->to_string();
    flow.refuse(refusal);
  }

  Connection& connection_;
  std::unique_ptr<Stream> stream_;
  Route route_;
  std::unique_ptr<Refusal> refusal_;
  std::size_t open_streams_ = 0;
  std::optional<Counted> holding_drain_;
  bool logged_ = false;
};

Task<> inspect(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
               std::unique_ptr<Refusal> refusal) {
  connection.confirm(*stream);
  Inspection inspection(connection, std::move(stream), std::move(destination), std::move(refusal));
  co_await inspection.run();
}

}  // namespace

Task<> serve_http(Connection& connection, std::unique_ptr<Stream> stream, Destination destination) {
  return inspect(connection, std::move(stream), std::move(destination), nullptr);
}

Task<> refuse_http(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
                   Refusal refusal) {
  return inspect(connection, std::move(stream), std::move(destination),
                 std::make_unique<Refusal>(std::move(refusal)));
}

}  // namespace postern
