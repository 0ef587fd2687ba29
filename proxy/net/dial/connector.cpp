#include "proxy/net/dial/connector.hpp"

#include <ifaddrs.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds connect_head_start{250};
constexpr std::size_t raced_addresses = 8;

// IPv4 first, since it is the family that is least often broken.
std::vector<IpAddress> alternate_families(const std::vector<IpAddress>& addresses) {
  std::vector<IpAddress> v4;
  std::vector<IpAddress> v6;
  for (const auto& address : addresses) (address.is_v4() ? v4 : v6).push_back(address);
  std::vector<IpAddress> order;
  for (std::size_t at = 0; at < addresses.size() && order.size() < raced_addresses; ++at) {
    if (at < v4.size()) order.push_back(v4[at]);
    if (at < v6.size()) order.push_back(v6[at]);
  }
  return order;
}

class ConnectRace {
 public:
  Task<Result<Connected>> run(std::vector<IpAddress> addresses, std::uint16_t port) {
    for (const auto& address : addresses) {
      ++running_;
      const Endpoint endpoint{address, port};
      attempts_.spawn(attempt(endpoint));
      co_await within(connect_head_start, any_result());
      if (winner_) break;
    }
    while (!winner_ && running_ > 0) co_await changed_;
    if (winner_) co_return std::move(*winner_);
    co_return std::unexpected(first_error_.value_or(Error{"it has no address"}));
  }

 private:
  Task<> any_result() { co_await changed_; }

  Task<> attempt(Endpoint endpoint) {
    auto fd = co_await connect_tcp(endpoint);
    if (fd && !winner_) winner_ = {std::make_unique<Socket>(std::move(*fd)), endpoint.address};
    if (!fd && !first_error_) first_error_ = fd.error();
    --running_;
    changed_.notify();
  }

  std::optional<Connected> winner_;
  std::optional<Error> first_error_;
  std::size_t running_ = 0;
  Signal changed_;
  Jobs attempts_;
};

}  // namespace

Task<Result<Connected>> connect_any(std::vector<IpAddress> addresses, std::uint16_t port) {
  ConnectRace attempts;
  auto connected =
      co_await within(limits::connect_time, attempts.run(alternate_families(addresses), port));
  if (!connected) co_return fail("no address answered in {} s", limits::connect_time.count());
  co_return std::move(*connected);
}

Result<std::vector<IpAddress>> list_host_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return fail_errno("this host's own addresses can't be listed");
  const CPtr<ifaddrs, ::freeifaddrs> interfaces(first);
  std::vector<IpAddress> addresses;
  for (const auto* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto own = entry->ifa_addr != nullptr ? endpoint_of(entry->ifa_addr) : std::nullopt;
    if (own) addresses.push_back(own->address);
  }
  return addresses;
}

}  // namespace postern
