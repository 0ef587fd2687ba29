// The sockets inside the guest that lead to the host.
#pragma once

#include <vector>

#include "sandbox-glue/guest/host_link.hpp"

namespace postern::guest {

struct CaptureChoice {
  bool try_nftables = true;
  std::vector<std::uint16_t> ports{80, 443};  // all that are captured without nftables
};

// The addresses with which the host answers look-ups.
struct SyntheticNetwork {
  std::uint32_t address = 0;
  std::uint8_t prefix = 32;

  bool contains(std::uint32_t other) const { return (other ^ address) >> (32U - prefix) == 0; }
};

class Listeners {
 public:
  // Also sets up the guest's routes and rules.
  static Result<Listeners> open(const CaptureChoice& choice, const HostLink& host);

  bool captures_every_port() const { return captures_every_port_; }
  [[noreturn]] void serve(const HostLink& host) const;

 private:
  enum class Role { redirected, direct, proxy, dns_tcp, dns_udp };
  struct Entry {
    Role role;
    UniqueFd socket;
  };

  Result<> add(Role role, std::uint16_t port);
  Result<> redirect_every_port();
  bool accept_client(const Entry& entry, const HostLink& host) const;

  std::vector<Entry> entries_;
  SyntheticNetwork synthetic_;  // known only without nftables
  bool captures_every_port_ = false;
};

}  // namespace postern::guest
