// IPv4 NAT rules, written to the kernel through netlink.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sandbox-glue/network/netlink.hpp"

namespace postern {

// Conditions, then one action.
class NatRule {
 public:
  NatRule& to_network(std::uint32_t address, unsigned prefix);
  NatRule& protocol(std::uint8_t number);
  NatRule& to_port(std::uint16_t port);  // after `protocol`

  NatRule& accept();
  NatRule& drop();
  NatRule& reject();  // tells the sender, with ICMP
  // DNAT, since Firecracker's guest kernels are built without `redir`.
  NatRule& send_to(std::uint32_t address, std::uint16_t port);

  const std::string& expressions() const { return expressions_; }

 private:
  NatRule& add(std::string_view name, const std::string& attributes);
  NatRule& load(std::uint32_t header, std::uint32_t offset, std::uint32_t length);
  NatRule& store(std::uint32_t into, std::string_view value);
  NatRule& equals(std::string_view value);
  NatRule& verdict(std::uint32_t code);

  std::string expressions_;
};

enum class NatHook {
  output,      // what the namespace's own processes send
  prerouting,  // what comes in through an interface
};

// Replaces the table `ip postern` with one chain of these rules, all at once or not at all.
Result<> install_nat_rules(NetlinkSocket& netfilter, NatHook hook,
                           const std::vector<NatRule>& rules);

}  // namespace postern
