#include "proxy/flow/intake/proxy.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/admission.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/request.hpp"
#include "proxy/net/http/http1_client.hpp"
#include "proxy/wire/socks5.hpp"

namespace postern {
namespace {

Task<Verdict<Destination>> shake_socks_hands(Connection& connection, Stream& client,
                                             const Secret* password) {
  PasswordGuesses& guesses = connection.live().password_guesses;
  Socks5Handshake handshake(password);
  while (true) {
    if (password != nullptr) {
      if (auto allowed = guesses.check(connection.source()); !allowed) co_return pass(allowed);
    }
    auto step = handshake.next(client.input().view());
    if (step.wrong_password) guesses.count_wrong(connection.source());
    client.input().consume(step.consumed);
    client.send(step.reply);
    if (step.outcome) co_return std::move(*step.outcome);
    if (step.consumed > 0) continue;
    const auto received = co_await client.receive();
    if (received != Received::data) {
      co_return refuse(Reason::bad_request, "the connection closed within the SOCKS handshake");
    }
  }
}

Task<std::optional<Destination>> serve_socks(Connection& connection, Stream& client,
                                             const Secret* password) {
  connection.set_intake(Intake::socks);
  auto asked =
      co_await within(limits::handshake_time, shake_socks_hands(connection, client, password));
  if (!asked) asked = refuse(Reason::limit_exceeded, "the SOCKS handshake took too long");
  if (*asked) co_return std::move(**asked);
  connection.begin_tunnel(std::nullopt).refuse(asked->error());
  co_await client.close_gracefully();
  co_return std::nullopt;
}

bool gives_password(const RequestHead& request, const Secret& password) {
  constexpr std::string_view scheme = "basic ";
  const auto field = request.fields.find("proxy-authorization").value_or("");
  if (!equals_ignoring_case(field.substr(0, scheme.size()), scheme)) return false;
  const auto login = from_base64(trim(field.substr(scheme.size()))).value_or("");
  const auto colon = login.find(':');
  return colon != std::string::npos && password.equals(std::string_view(login).substr(colon + 1));
}

void ask_for_password(ClientExchange& client) {
  ResponseHead head{.status = 407, .phrase = "Proxy Authentication Required"};
  head.fields.add("Proxy-Authenticate", R"(Basic realm="postern")");
  send_text_reply(client, std::move(head), "This Postern listener needs its password.\n");
}

// Answers the request unless it has the password. One with none is only a client's first try.
bool check_password(Connection& connection, Http1ClientExchange& client, const Secret& password) {
  if (!client.request().fields.find("proxy-authorization")) {
    ask_for_password(client);
    return false;
  }
  PasswordGuesses& guesses = connection.live().password_guesses;
  const auto allowed = guesses.check(connection.source());
  if (allowed && gives_password(client.request(), password)) return true;
  Flow flow = connection.begin_request(std::nullopt);
  if (allowed) {
    guesses.count_wrong(connection.source());
    flow.refuse({Reason::bad_request, "the password is wrong"});
    ask_for_password(client);
  } else {
    client.close_after_reply();
    deny(flow, client, allowed.error());
  }
  return false;
}

Verdict<Route> route_of(const RequestHead& request) {
  if (request.authority.empty()) {
    return refuse(Reason::bad_request, "this is a proxy: send it a full URL, or CONNECT");
  }
  auto named = Authority::parse(request.authority);
  if (!named) return refuse(Reason::bad_request, "{}", named.error().message);
  if (request.method == "CONNECT" && !named->port) {
    return refuse(Reason::bad_request, "CONNECT needs a host and a port");
  }
  const bool secure = request.scheme == "https";
  return Route{{std::move(named->host), named->port.value_or(secure ? https_port : http_port)},
               secure ? Transport::tls : Transport::plain};
}

// Answers requests until one is a CONNECT, and gives its destination.
Task<std::optional<Destination>> serve_http_proxy(Connection& connection, Stream& stream,
                                                  const Secret* password) {
  while (true) {
    Http1ClientExchange client(stream, &connection.session().parting());
    auto read = co_await client.read_request();
    const auto route = read ? route_of(client.request()) : pass(read);
    const bool let_in =
        !read || password == nullptr || check_password(connection, client, *password);
    if (let_in && !route) {
      Flow flow = connection.begin_request(std::nullopt);
      client.close_after_reply();
      deny(flow, client, route.error());
    } else if (let_in && client.request().method == "CONNECT") {
      connection.set_intake(Intake::connect);
      co_return route->destination;
    } else if (let_in) {
      co_await handle_request(connection, client, *route);
    }
    const bool open = co_await client.conclude();
    if (!open) co_return std::nullopt;
    const bool more = co_await await_http1_request(stream, &connection.session().parting());
    if (!more) break;
  }
  co_await stream.close_gracefully();
  co_return std::nullopt;
}

// Gives the destination of a tunnel, if the client comes to ask for one.
Task<std::optional<Destination>> take_requests(Connection& connection, Stream& client,
                                               const Secret* password) {
  const bool spoke = co_await await_http1_request(client, &connection.session().parting());
  if (!spoke) co_return std::nullopt;
  co_await connection.program_settled();
  const auto serve =
      recognise_opening(client.input().view()) == Opening::socks5 ? serve_socks : serve_http_proxy;
  co_return co_await serve(connection, client, password);
}

}  // namespace

Task<> serve_proxy_client(LiveSession& live, UniqueFd socket, std::string source,
                          std::shared_ptr<const Secret> password) {
  return serve_proxy_stream(live, std::make_unique<Socket>(std::move(socket)), std::move(source),
                            std::move(password));
}

Task<> serve_proxy_stream(LiveSession& live, std::unique_ptr<Stream> client, std::string source,
                          std::shared_ptr<const Secret> password) {
  Connection connection(live, Intake::proxy, std::move(source));
  connection.look_up_program(*client);
  auto destination = co_await take_requests(connection, *client, password.get());
  if (destination) co_await admit(connection, std::move(client), std::move(*destination));
}

Task<> serve_as_proxy(Connection& connection, std::unique_ptr<Stream> client) {
  auto destination = co_await take_requests(connection, *client, nullptr);
  if (destination) co_await admit(connection, std::move(client), std::move(*destination));
}

}  // namespace postern
