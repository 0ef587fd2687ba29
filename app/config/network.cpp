#include "app/config/sections.hpp"

namespace postern {
namespace {

constexpr std::uint16_t default_resolver_port = 53;

void read_fixed_hosts(ConfigReader& reader, const YamlNode* node, NetworkSettings& network) {
  for (const auto* entry : reader.entries(node, "{api.example.test: 10.8.0.5}")) {
    if (IpAddress::parse(entry->key)) {
      reader.error(*entry, "the name comes first; write `NAME: {}`", entry->key);
    }
    const auto name = reader.take(*entry, Hostname::parse(entry->key));
    if (!name) return;
    auto addresses = reader.parsed_items<IpAddress>(entry);
    if (addresses.empty()) {
      reader.error(*entry, "{} has no address; give it one or remove it", name->to_string());
    } else if (!network.hosts.emplace(name->to_string(), std::move(addresses)).second) {
      reader.error(*entry, "{} is given twice; list its addresses in one place", name->to_string());
    }
  }
}

Result<Endpoint> parse_resolver_address(std::string_view text) {
  if (const auto address = IpAddress::parse(text)) return Endpoint{*address, default_resolver_port};
  auto endpoint = Endpoint::parse(text);
  if (endpoint && endpoint->port == 0) return fail("a resolver's port goes from 1 to 65535");
  return endpoint;
}

}  // namespace

void read_network(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(
      node, "`network`",
      {"hosts", "dns", "private", "grantable", "closed", "synthetic", "ca_file", "parent_proxy"});
  NetworkSettings& network = config.network;
  read_fixed_hosts(reader, node.find("hosts"), network);
  for (const auto* item : ConfigReader::items(node.find("dns"))) {
    if (const auto resolver = reader.take(*item, parse_resolver_address(reader.text(*item)))) {
      network.dns.push_back(*resolver);
    }
  }
  network.private_ranges = reader.parsed_items<Cidr>(node.find("private"));
  network.grantable = reader.parsed_items<Cidr>(node.find("grantable"));
  network.closed_ranges = reader.parsed_items<Cidr>(node.find("closed"));
  if (const auto* range = node.find("synthetic")) {
    network.synthetic =
        reader.take(*range, SyntheticRange::parse(reader.text(*range))).value_or(SyntheticRange());
  }
  if (const auto* file = node.find("ca_file")) {
    network.extra_roots_pem = read_certificates(reader, *file, config);
  }
  if (const auto* parent = node.find("parent_proxy")) read_parent_proxy(reader, *parent, config);
}

}  // namespace postern
