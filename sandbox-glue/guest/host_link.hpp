// Connections to the host. Each stands alone, so none has to outlive a snapshot.
#pragma once

#include <cstdint>
#include <string>

#include "proxy/core/unique_fd.hpp"
#include "proxy/wire/guest_protocol.hpp"

namespace postern::guest {

bool send_all(int socket, std::string_view bytes);

class HostLink {
 public:
  explicit HostLink(std::uint32_t vsock_port) : vsock_port_(vsock_port) {}

  // Carries the client's connection both ways until it is over. Any failure resets it.
  void carry(const guest_protocol::Hello& hello, UniqueFd client) const;
  // The reply to one DNS message.
  Result<std::string> resolve(std::string_view query) const;
  // The body of a page of postern.internal.
  Result<std::string> fetch(std::string_view target) const;

 private:
  Result<UniqueFd> connect(const guest_protocol::Hello& hello) const;
  Result<std::string> exchange(guest_protocol::Service service, std::string_view request,
                               bool then_end) const;

  std::uint32_t vsock_port_;
};

}  // namespace postern::guest
