#include "proxy/session/name_table.hpp"

#include <set>

#include "catch.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

Hostname numbered_name(std::size_t number) {
  return Hostname::parse(fmt::format("host{}.test", number)).value();
}

TEST_CASE("a name has the same address in every session") {
  NameTable first;
  NameTable second;
  second.enter(numbered_name(1));
  const auto entry = first.enter(numbered_name(2)).value();
  CHECK(entry.is_new);
  CHECK(second.enter(numbered_name(2))->address == entry.address);
  CHECK_FALSE(first.enter(numbered_name(2))->is_new);
  CHECK(first.find(second.enter(numbered_name(1))->address) == nullptr);
}

TEST_CASE("a full table has given no address twice, and still answers for what it holds") {
  NameTable table;
  const auto range = Cidr::parse("198.18.0.0/15").value();
  std::set<IpAddress> given;
  for (std::size_t number = 0; number < limits::synthetic_names; ++number) {
    const auto name = numbered_name(number);
    const auto address = table.enter(name).value().address;
    if (range.contains(address) && table.is_synthetic(address) && *table.find(address) == name) {
      given.insert(address);
    }
  }
  CHECK(given.size() == limits::synthetic_names);
  CHECK_FALSE(given.contains(table.shared_address()));
  CHECK_FALSE(table.enter(numbered_name(limits::synthetic_names), limits::synthetic_names));
  CHECK(table.enter(numbered_name(0), limits::synthetic_names));
  CHECK(table.enter(numbered_name(limits::synthetic_names), limits::listed_synthetic_names));
}

}  // namespace
}  // namespace postern
