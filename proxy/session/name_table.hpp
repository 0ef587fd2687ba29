#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "proxy/core/limits.hpp"
#include "proxy/core/names/hostname.hpp"
#include "proxy/core/names/synthetic_range.hpp"
#include "proxy/io/holdings.hpp"

namespace postern {

// The names that one session has looked up, each with a made-up address in its range. An
// address follows from a hash of its name, and is never given to another.
class NameTable {
 public:
  struct Entry {
    IpAddress address;
    bool is_new;
  };

  explicit NameTable(SyntheticRange range = {}) : range_(range) {}

  const SyntheticRange& range() const { return range_; }
  bool is_synthetic(const IpAddress& address) const;
  // For all the names that find no room. A connection to it must give its name by SNI or Host.
  IpAddress shared_address() const;

  // Nothing if the name is new, and the table has `room` names already.
  std::optional<Entry> enter(const Hostname& name,
                             std::size_t room = limits::listed_synthetic_names);
  std::size_t size() const { return names_.size(); }
  std::size_t bytes() const { return charge_.amount(); }
  // True the first time.
  bool note_overflow() { return !std::exchange(overflowed_, true); }
  const Hostname* find(const IpAddress& address) const;
  // Entering these in order into an empty table gives each the same address.
  std::vector<Hostname> in_order_of_entry() const;

 private:
  std::uint32_t first_own() const;
  std::uint32_t own_count() const;

  SyntheticRange range_;
  std::vector<IpAddress> order_;
  std::map<IpAddress, Hostname> names_;
  TableCharge charge_;
  bool overflowed_ = false;
};

}  // namespace postern
