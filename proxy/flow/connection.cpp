#include "proxy/flow/connection.hpp"

#include <array>

#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/net/http/http1_client.hpp"
#include "proxy/wire/socks5.hpp"

namespace postern {

Flow Connection::begin_flow(std::optional<Attempt> attempt, bool inspected) {
  static constexpr auto intake_names =
      std::to_array<std::string_view>({"proxy", "connect", "socks", "capture"});
  std::string id;
  append_all(id, {id_, ".", std::to_string(++flows_)});
  FlowNotes notes{intake_names.at(static_cast<std::size_t>(intake_)), source_, inspected};
  if (program_) notes.program = program_->name();
  return {session(), std::move(id), std::move(attempt), std::move(notes), seat_};
}

void Connection::look_up_program(Stream& client, std::optional<Endpoint> dialled) {
  program_ = live_.programs.look_up(client.socket().fd(), dialled);
}

Task<> Connection::program_settled() {
  if (program_) co_await program_->settled();
}

Flow Connection::begin_request(std::optional<Attempt> attempt) {
  return begin_flow(std::move(attempt), true);
}

Flow Connection::begin_tunnel(std::optional<Destination> destination) {
  if (!destination) return begin_flow(std::nullopt, false);
  return begin_flow(Attempt{std::move(*destination)}, false);
}

void Connection::confirm(Stream& client) const {
  if (intake_ == Intake::connect) client.send("HTTP/1.1 200 Connection established\r\n\r\n");
  if (intake_ == Intake::socks) client.send(socks5_reply(Reason::allowed));
}

Task<> Connection::turn_away(Flow& flow, Stream& client, Refusal refusal) const {
  refusal = flow.refuse(std::move(refusal));
  if (intake_ == Intake::connect) {
    Http1ClientExchange exchange(client);
    deny(flow, exchange, refusal);
  } else if (intake_ == Intake::socks) {
    client.send(socks5_reply(refusal.reason));
  } else {
    client.socket().reset_on_close();
    co_return;
  }
  co_await client.close_gracefully();
}

}  // namespace postern
