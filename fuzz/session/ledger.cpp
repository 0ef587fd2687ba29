// A ledger's file in any format. The input is the format's digit, the start of what follows the
// format's name, a `|`, and the names.
#include "proxy/session/ledger.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto [counts, names] = split_once(input.substr(1), '|');
  std::string bytes = fmt::format("postern-ledger{}{}{}", input.front(), '\0', counts);
  constexpr std::size_t earlier_size = 16168;
  bytes.resize(input.front() == '4' ? 24 + sizeof(LedgerCounts) : earlier_size);
  const UniqueFd file(::memfd_create("ledger", MFD_CLOEXEC));
  ensure(write_all(file.get(), bytes.append(names)).has_value(), "there is room for the file");
  const auto open = [&file] {
    return Ledger::open(UniqueFd(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)), true);
  };

  auto first = open();
  if (!first) return;
  auto known = first->read_new_names();
  if (!known) return;
  first->counts().count_decision("allowed");
  const std::uint64_t uploaded = first->counts().uploaded_to("a.test") += 1;
  known->push_back(Hostname::parse("a.test").value());
  ensure(first->add_name(known->back(), Ledger::NamesLock(*first)).has_value(), "it takes a name");

  auto second = open();
  ensure(second.has_value(), "what has opened once opens again");
  ensure(second->read_new_names().value() == *known, "it has the same names");
  ensure(second->counts().uploaded_to("a.test") == uploaded, "it has the same accounts");
  ensure(second->counts().decisions_by_code() == first->counts().decisions_by_code(),
         "it has the same decisions");
}

}  // namespace postern
