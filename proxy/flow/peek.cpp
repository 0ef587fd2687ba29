#include "proxy/flow/peek.hpp"

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

Task<Opening> receive_opening(Stream& stream) {
  while (true) {
    const auto opening = recognise_opening(stream.input().view());
    if (opening != Opening::need_more) co_return opening;
    const auto received = co_await stream.receive();
    if (received != Received::data) co_return Opening::need_more;
  }
}

Task<Verdict<ClientHello>> receive_client_hello(Stream& stream) {
  while (true) {
    auto hello = parse_client_hello(stream.input().view());
    if (!hello) co_return pass(hello);
    if (*hello) co_return std::move(**hello);
    const auto received = co_await stream.receive();
    if (received != Received::data) {
      co_return refuse(Reason::bad_request, "the connection closed within the TLS ClientHello");
    }
  }
}

Task<std::optional<Host>> receive_host_field(Stream& stream) {
  RequestParser parser;
  for (std::size_t skipped = 0;;) {
    const auto step = parser.next(stream.input().view().substr(skipped));
    if (!step) co_return std::nullopt;
    if (step->event == ParseStep::Event::head) break;
    skipped += step->consumed;
    const auto received = co_await stream.receive();
    if (received != Received::data) co_return std::nullopt;
  }
  const RequestHead head = parser.take_head();
  auto named = Authority::parse(head.fields.find("host").value_or(""));
  if (!named) co_return std::nullopt;
  co_return std::move(named->host);
}

}  // namespace

Task<std::optional<Opening>> peek_opening(Stream& stream, Clock::duration patience) {
  return within(patience, receive_opening(stream));
}

Task<std::optional<Opening>> peek_opening(Stream& stream, Task<> patience) {
  return unless(receive_opening(stream), std::move(patience));
}

Task<Verdict<ClientHello>> peek_client_hello(Stream& stream) {
  auto hello = co_await within(limits::handshake_time, receive_client_hello(stream));
  if (!hello) co_return refuse(Reason::limit_exceeded, "the TLS ClientHello took too long");
  co_return std::move(*hello);
}

Refusal fronting_by_sni(const Destination& destination, const Host& server_name) {
  return refuse(Reason::fronting_sni, "the connection is to {}, but its TLS names {}",
                destination.to_string(), server_name.to_string())
      .error();
}

Task<std::optional<Host>> peek_name(Stream& stream) {
  const auto opening = co_await peek_opening(stream, limits::silence_time);
  if (opening == Opening::tls) {
    auto hello = co_await peek_client_hello(stream);
    if (hello) co_return std::move(hello->server_name);
  } else if (opening == Opening::http1) {
    auto host = co_await within(limits::head_time, receive_host_field(stream));
    if (host) co_return std::move(*host);
  }
  co_return std::nullopt;
}

}  // namespace postern
