#include "proxy/policy/names/own_names.hpp"

#include <algorithm>
#include <array>

#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

bool means_this_machine(const IpAddress& address) {
  static const std::array ranges{Cidr::parse("127.0.0.0/8").value(), Cidr::parse("0.0.0.0").value(),
                                 Cidr::parse("::/127").value()};
  return std::ranges::any_of(ranges, [&](const Cidr& range) { return range.contains(address); });
}

}  // namespace

std::vector<IpAddress> own_addresses(const Hostname& name, const ResolverFiles& files,
                                     const NetworkSettings& network, const Policy& policy) {
  const std::string& text = name.to_string();
  if (network.hosts.contains(text)) return {};
  auto addresses = files.addresses_of(text);
  if (addresses.empty() && (text == "localhost" || text.ends_with(".localhost"))) {
    addresses = {IpAddress::parse("127.0.0.1").value(), IpAddress::parse("::1").value()};
  }
  const auto stays_inside = [&](const IpAddress& address) {
    return means_this_machine(address) && !policy.opens(name, address) &&
           !leads_into(network.private_ranges, address);
  };
  if (!std::ranges::all_of(addresses, stays_inside)) addresses.clear();
  return addresses;
}

}  // namespace postern
