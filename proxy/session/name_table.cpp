#include "proxy/session/name_table.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

// No name gets one of the first 256 addresses of the range to itself, nor the last.
constexpr std::uint32_t unnamed_addresses = 256;
constexpr std::size_t name_entry_bytes = 144;  // besides the name

}  // namespace

std::uint32_t NameTable::first_own() const {
  return range_.first() + unnamed_addresses;
}

std::uint32_t NameTable::own_count() const {
  return range_.size() - unnamed_addresses - 1;
}

bool NameTable::is_synthetic(const IpAddress& address) const {
  return address == shared_address() ||
         (address.is_v4() && address.v4() - first_own() < own_count());
}

IpAddress NameTable::shared_address() const {
  return IpAddress::from_v4(first_own() - 2);
}

std::optional<NameTable::Entry> NameTable::enter(const Hostname& name, std::size_t room) {
  std::uint32_t offset = ByteReader(sha256(name.to_string())).number(4);
  for (offset %= own_count();; offset = (offset + 1) % own_count()) {
    const auto address = IpAddress::from_v4(first_own() + offset);
    const auto* holder = find(address);
    if (holder != nullptr && *holder == name) return Entry{address, false};
    if (holder != nullptr) continue;
    if (names_.size() >= room) return std::nullopt;
    names_.emplace(address, name);
    order_.push_back(address);
    charge_.resize(bytes() + name_entry_bytes + name.to_string().size());
    return Entry{address, true};
  }
}

std::vector<Hostname> NameTable::in_order_of_entry() const {
  std::vector<Hostname> names;
  names.reserve(order_.size());
  for (const IpAddress& address : order_) names.push_back(names_.at(address));
  return names;
}

const Hostname* NameTable::find(const IpAddress& address) const {
  const auto found = names_.find(address);
  return found == names_.end() ? nullptr : &found->second;
}

}  // namespace postern
