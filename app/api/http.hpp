// Reading HTTP/1.1 messages from a control socket, for both of its ends.
#pragma once

#include <sys/socket.h>

#include "proxy/io/stream.hpp"
#include "proxy/wire/http/http1.hpp"

namespace postern {

inline constexpr std::string_view control_socket_extension = ".sock";

// Reads one message.
template <class Head>
class MessageReader {
 public:
  explicit MessageReader(Socket& socket, std::string_view answered_method = {})
      : socket_(socket), parser_(answered_method) {}

  Task<Result<Head>> head();
  // The next piece of the body, which is empty at its end.
  Task<Result<std::string>> piece();
  Task<Result<std::string>> body(std::size_t limit);

 private:
  Task<Result<ParseStep>> next();

  Socket& socket_;
  Http1Parser<Head> parser_;
};

std::optional<ucred> peer_credentials(int socket);
// The user at the other end of a Unix socket.
std::optional<uid_t> peer_user(int socket);
// Whether the process there is stopped, as by Ctrl-Z.
bool is_peer_suspended(int socket);

}  // namespace postern
