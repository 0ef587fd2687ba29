// Just enough netlink to set up a network namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// The bytes of a kernel structure or a number.
template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string netlink_attribute(int type, std::string_view payload);
std::string netlink_nested(int type, std::string_view attributes);
std::string netlink_string(int type, std::string_view text);
// In network byte order, as nftables wants its numbers and everyone wants addresses.
std::string netlink_be32(int type, std::uint32_t value);
std::optional<std::string_view> find_netlink_attribute(std::string_view attributes, int type);

struct NetlinkMessage {
  int type;
  int flags;  // besides NLM_F_REQUEST
  std::string body;
};

// It belongs to the network namespace in which it was opened.
class NetlinkSocket {
 public:
  static Result<NetlinkSocket> open(int protocol);
  // Sends the messages as one datagram. Fails unless each that has NLM_F_ACK is acknowledged.
  Result<> request(const std::vector<NetlinkMessage>& messages);
  // The body of each message of a whole, consistent listing.
  Result<std::vector<std::string>> dump(int type, const std::string& body);

 private:
  explicit NetlinkSocket(UniqueFd fd) : fd_(std::move(fd)) {}
  UniqueFd fd_;
};

}  // namespace postern
