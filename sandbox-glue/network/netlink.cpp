#include "sandbox-glue/network/netlink.hpp"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace postern {

std::string netlink_attribute(int type, std::string_view payload) {
  const nlattr header{static_cast<std::uint16_t>(sizeof(nlattr) + payload.size()),
                      static_cast<std::uint16_t>(type)};
  std::string bytes = bytes_of(header).append(payload);
  bytes.resize(NLMSG_ALIGN(bytes.size()));
  return bytes;
}

std::string netlink_nested(int type, std::string_view attributes) {
  return netlink_attribute(type | NLA_F_NESTED, attributes);
}

std::string netlink_string(int type, std::string_view text) {
  return netlink_attribute(type, std::string(text) + '\0');
}

std::string netlink_be32(int type, std::uint32_t value) {
  return netlink_attribute(type, bytes_of(htonl(value)));
}

std::optional<std::string_view> find_netlink_attribute(std::string_view attributes, int type) {
  for (nlattr header{}; attributes.size() >= sizeof header;) {
    std::memcpy(&header, attributes.data(), sizeof header);
    const std::size_t length = header.nla_len;
    if (length < sizeof header) break;
    if ((header.nla_type & NLA_TYPE_MASK) == type) {
      return attributes.substr(sizeof header, length - sizeof header);
    }
    attributes.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(length), attributes.size()));
  }
  return std::nullopt;
}

Result<NetlinkSocket> NetlinkSocket::open(int protocol) {
  UniqueFd fd(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol));
  if (!fd) return fail_errno("no netlink socket");
  return NetlinkSocket(std::move(fd));
}

Result<> NetlinkSocket::request(const std::vector<NetlinkMessage>& messages) {
  std::string datagram;
  std::uint32_t sequence = 0;
  int unacknowledged = 0;
  for (const auto& message : messages) {
    const nlmsghdr header{static_cast<std::uint32_t>(sizeof(nlmsghdr) + message.body.size()),
                          static_cast<std::uint16_t>(message.type),
                          static_cast<std::uint16_t>(message.flags | NLM_F_REQUEST), ++sequence};
    datagram += bytes_of(header) + message.body;
    if ((message.flags & NLM_F_ACK) != 0) ++unacknowledged;
  }
  if (::send(fd_.get(), datagram.data(), datagram.size(), 0) < 0) return fail_errno("netlink");

  // The kernel does the work inside `send`, so every answer is already queued, one to a datagram.
  for (; unacknowledged > 0; --unacknowledged) {
    std::array<char, sizeof(nlmsghdr) + sizeof(nlmsgerr)> reply{};
    if (::recv(fd_.get(), reply.data(), reply.size(), MSG_DONTWAIT) < 0) {
      return fail_errno("netlink gave no answer");
    }
    nlmsgerr outcome{};
    std::memcpy(&outcome, reply.data() + sizeof(nlmsghdr), sizeof outcome);
    if (outcome.error != 0) return fail("{}", std::generic_category().message(-outcome.error));
  }
  return {};
}

Result<std::vector<std::string>> NetlinkSocket::dump(int type, const std::string& body) {
  if (auto sent = request({{type, NLM_F_DUMP, body}}); !sent) return pass(sent);
  std::vector<std::string> bodies;
  std::string room(std::size_t{64} * 1024, '\0');
  while (true) {
    const auto got = ::recv(fd_.get(), room.data(), room.size(), 0);
    if (got < 0) return fail_errno("netlink gave no answer");
    std::string_view rest(room.data(), static_cast<std::size_t>(got));
    for (nlmsghdr header{}; rest.size() >= sizeof header;) {
      std::memcpy(&header, rest.data(), sizeof header);
      if (header.nlmsg_len < sizeof header || header.nlmsg_len > rest.size() ||
          header.nlmsg_type == NLMSG_ERROR || (header.nlmsg_flags & NLM_F_DUMP_INTR) != 0) {
        return fail("the kernel broke off its list; try again");
      }
      const auto content = rest.substr(sizeof header, header.nlmsg_len - sizeof header);
      if (header.nlmsg_type == NLMSG_DONE) {
        if (content.starts_with(bytes_of(0))) return bodies;
        return fail("the kernel could not finish its list");
      }
      bodies.emplace_back(content);
      rest.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(header.nlmsg_len), rest.size()));
    }
  }
}

}  // namespace postern
