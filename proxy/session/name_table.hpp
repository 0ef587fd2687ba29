#pragma once

#include <map>
#include <optional>
#include <vector>

#include "proxy/core/address.hpp"
#include "proxy/core/hostname.hpp"

namespace postern {

// The names that one session has looked up, each with a made-up address in 198.18.0.0/15. An
// address follows from a hash of its name, and is never given to another.
class NameTable {
 public:
  struct Entry {
    IpAddress address;
    bool is_new;
  };

  static bool is_synthetic(const IpAddress& address);

  // Nothing if the name is new and the table is full.
  std::optional<Entry> enter(const Hostname& name);
  const Hostname* find(const IpAddress& address) const;
  // Entering these in order into an empty table gives each the same address.
  std::vector<Hostname> in_order_of_entry() const;

 private:
  std::vector<IpAddress> order_;
  std::map<IpAddress, Hostname> names_;
};

}  // namespace postern
