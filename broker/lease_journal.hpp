// The broker's own stream of the audit log, which outlasts the proxy and the supervisor.
#pragma once

#include <functional>

#include "broker/sources/mint.hpp"
#include "proxy/audit/record.hpp"

namespace postern {

// Whose lease a record is about.
struct LeaseOwner {
  Lessee lessee;
  std::string credential;
  std::string source;  // its type

  // A `credential` record. With a failure, its outcome is `failed`.
  Record record(std::string_view action, const std::optional<Error>& failure) const;
};

struct LeaseJournal {
  // A record that can't be written now goes out with the next.
  std::function<Result<>(Record)> write;
};

}  // namespace postern
