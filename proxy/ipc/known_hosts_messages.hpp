// The proxy opens no files, so the supervisor reads known_hosts for it.
#pragma once

#include "proxy/ipc/session_messages.hpp"
#include "proxy/wire/ssh/known_hosts.hpp"

namespace postern {

BOOST_DESCRIBE_STRUCT(KnownHostKeys, (), (trusted, revoked))

// From the proxy. An error's text goes to the sandbox and the log.
struct FindHostKeys {
  static constexpr std::string_view type = "find_host_keys";
  using Reply = KnownHostKeys;
  std::string session_id;
  std::string credential;
  Host host;
  std::uint64_t port;
};
BOOST_DESCRIBE_STRUCT(FindHostKeys, (), (session_id, credential, host, port))

}  // namespace postern
