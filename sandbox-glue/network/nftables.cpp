#include "sandbox-glue/network/nftables.hpp"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

namespace postern {
namespace {

constexpr std::string_view nat_table_name = "postern";
constexpr std::string_view nat_chain_name = "capture";
constexpr int destination_nat_priority = -100;

std::string nft_value(int type, std::string_view bytes) {
  return netlink_nested(type, netlink_attribute(NFTA_DATA_VALUE, bytes));
}

NetlinkMessage nft_batch_mark(int type) {
  return {type, 0, bytes_of(nfgenmsg{AF_UNSPEC, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)})};
}

NetlinkMessage nft_command(int type, int flags, const std::string& attributes) {
  return {NFNL_SUBSYS_NFTABLES << 8 | type, flags | NLM_F_ACK,
          bytes_of(nfgenmsg{NFPROTO_IPV4, NFNETLINK_V0, 0}) + attributes};
}

}  // namespace

NatRule& NatRule::to_network(std::uint32_t address, unsigned prefix) {
  constexpr std::uint32_t destination_offset = 16;
  const auto mask = static_cast<std::uint32_t>(~std::uint64_t{0} << (32 - prefix));
  load(NFT_PAYLOAD_NETWORK_HEADER, destination_offset, sizeof address);
  add("bitwise", netlink_be32(NFTA_BITWISE_SREG, NFT_REG_1) +
                     netlink_be32(NFTA_BITWISE_DREG, NFT_REG_1) +
                     netlink_be32(NFTA_BITWISE_LEN, sizeof address) +
                     nft_value(NFTA_BITWISE_MASK, bytes_of(htonl(mask))) +
                     nft_value(NFTA_BITWISE_XOR, bytes_of(std::uint32_t{0})));
  return equals(bytes_of(htonl(address & mask)));
}

NatRule& NatRule::protocol(std::uint8_t number) {
  add("meta",
      netlink_be32(NFTA_META_KEY, NFT_META_L4PROTO) + netlink_be32(NFTA_META_DREG, NFT_REG_1));
  return equals(bytes_of(number));
}

NatRule& NatRule::to_port(std::uint16_t port) {
  return load(NFT_PAYLOAD_TRANSPORT_HEADER, sizeof port, sizeof port).equals(bytes_of(htons(port)));
}

NatRule& NatRule::accept() {
  return verdict(NF_ACCEPT);
}

NatRule& NatRule::drop() {
  return verdict(NF_DROP);
}

NatRule& NatRule::reject() {
  constexpr std::uint8_t administratively_prohibited = 13;
  return add("reject",
             netlink_be32(NFTA_REJECT_TYPE, NFT_REJECT_ICMP_UNREACH) +
                 netlink_attribute(NFTA_REJECT_ICMP_CODE, bytes_of(administratively_prohibited)));
}

NatRule& NatRule::send_to(std::uint32_t address, std::uint16_t port) {
  store(NFT_REG_1, bytes_of(htonl(address))).store(NFT_REG_2, bytes_of(htons(port)));
  return add("nat", netlink_be32(NFTA_NAT_TYPE, NFT_NAT_DNAT) +
                        netlink_be32(NFTA_NAT_FAMILY, NFPROTO_IPV4) +
                        netlink_be32(NFTA_NAT_REG_ADDR_MIN, NFT_REG_1) +
                        netlink_be32(NFTA_NAT_REG_PROTO_MIN, NFT_REG_2));
}

NatRule& NatRule::add(std::string_view name, const std::string& attributes) {
  expressions_ += netlink_nested(NFTA_LIST_ELEM, netlink_string(NFTA_EXPR_NAME, name) +
                                                     netlink_nested(NFTA_EXPR_DATA, attributes));
  return *this;
}

NatRule& NatRule::load(std::uint32_t header, std::uint32_t offset, std::uint32_t length) {
  return add("payload", netlink_be32(NFTA_PAYLOAD_DREG, NFT_REG_1) +
                            netlink_be32(NFTA_PAYLOAD_BASE, header) +
                            netlink_be32(NFTA_PAYLOAD_OFFSET, offset) +
                            netlink_be32(NFTA_PAYLOAD_LEN, length));
}

NatRule& NatRule::store(std::uint32_t into, std::string_view value) {
  return add("immediate",
             netlink_be32(NFTA_IMMEDIATE_DREG, into) + nft_value(NFTA_IMMEDIATE_DATA, value));
}

NatRule& NatRule::equals(std::string_view value) {
  return add("cmp", netlink_be32(NFTA_CMP_SREG, NFT_REG_1) + netlink_be32(NFTA_CMP_OP, NFT_CMP_EQ) +
                        nft_value(NFTA_CMP_DATA, value));
}

NatRule& NatRule::verdict(std::uint32_t code) {
  const auto data = netlink_nested(NFTA_DATA_VERDICT, netlink_be32(NFTA_VERDICT_CODE, code));
  return add("immediate", netlink_be32(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT) +
                              netlink_nested(NFTA_IMMEDIATE_DATA, data));
}

Result<> install_nat_rules(NetlinkSocket& netfilter, NatHook hook,
                           const std::vector<NatRule>& rules) {
  const auto table = netlink_string(NFTA_TABLE_NAME, nat_table_name);
  const auto attachment =
      netlink_be32(NFTA_HOOK_HOOKNUM,
                   hook == NatHook::output ? NF_INET_LOCAL_OUT : NF_INET_PRE_ROUTING) +
      netlink_be32(NFTA_HOOK_PRIORITY, static_cast<std::uint32_t>(destination_nat_priority));
  // Only a table that exists can be deleted.
  std::vector batch{
      nft_batch_mark(NFNL_MSG_BATCH_BEGIN), nft_command(NFT_MSG_NEWTABLE, NLM_F_CREATE, table),
      nft_command(NFT_MSG_DELTABLE, 0, table), nft_command(NFT_MSG_NEWTABLE, NLM_F_CREATE, table),
      nft_command(NFT_MSG_NEWCHAIN, NLM_F_CREATE,
                  netlink_string(NFTA_CHAIN_TABLE, nat_table_name) +
                      netlink_string(NFTA_CHAIN_NAME, nat_chain_name) +
                      netlink_string(NFTA_CHAIN_TYPE, "nat") +
                      netlink_nested(NFTA_CHAIN_HOOK, attachment))};
  for (const auto& rule : rules) {
    batch.push_back(nft_command(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND,
                                netlink_string(NFTA_RULE_TABLE, nat_table_name) +
                                    netlink_string(NFTA_RULE_CHAIN, nat_chain_name) +
                                    netlink_nested(NFTA_RULE_EXPRESSIONS, rule.expressions())));
  }
  batch.push_back(nft_batch_mark(NFNL_MSG_BATCH_END));
  return netfilter.request(batch);
}

}  // namespace postern
