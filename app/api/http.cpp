#include "app/api/http.hpp"

#include <sys/socket.h>

#include "proxy/core/files.hpp"
#include "proxy/io/process.hpp"

namespace postern {

std::optional<ucred> peer_credentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

template <class Head>
Task<Result<ParseStep>> MessageReader<Head>::next() {
  while (true) {
    const auto step = parser_.next(socket_.input().view());
    if (!step) co_return fail("{}", step.error().detail);
    socket_.input().consume(step->consumed);
    if (step->event != ParseStep::Event::need_more) co_return *step;
    auto received = co_await socket_.receive();
    if (!received) co_return pass(received);
    if (*received == Received::end) co_return fail("the connection closed early");
  }
}

template <class Head>
Task<Result<Head>> MessageReader<Head>::head() {
  auto step = co_await next();
  if (!step) co_return pass(step);
  co_return parser_.take_head();
}

template <class Head>
Task<Result<std::string>> MessageReader<Head>::piece() {
  auto step = co_await next();
  if (!step) co_return pass(step);
  co_return std::string(step->data);
}

template <class Head>
Task<Result<std::string>> MessageReader<Head>::body(std::size_t limit) {
  std::string whole;
  while (whole.size() <= limit) {
    auto more = co_await piece();
    if (!more) co_return more;
    if (more->empty()) co_return whole;
    whole += *more;
  }
  co_return fail("the body is larger than {} bytes", limit);
}

template class MessageReader<RequestHead>;
template class MessageReader<ResponseHead>;

std::optional<uid_t> peer_user(int socket) {
  const auto peer = peer_credentials(socket);
  return peer ? std::optional(peer->uid) : std::nullopt;
}

bool is_peer_suspended(int socket) {
  const auto peer = peer_credentials(socket);
  return peer && is_suspended(peer->pid);
}

}  // namespace postern
