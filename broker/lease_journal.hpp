// The broker's own stream of the audit log, which outlasts the proxy and the supervisor.
#pragma once

#include "broker/sources/mint.hpp"
#include "proxy/audit/writer.hpp"

namespace postern {

// Whose lease a record is about.
struct LeaseOwner {
  Lessee lessee;
  std::string credential;
  std::string source;  // its type

  // A `credential` record. With a failure, its outcome is `failed`.
  Record record(std::string_view action, const std::optional<Error>& failure) const;
};

class LeaseJournal {
 public:
  // No file is made before the first record.
  explicit LeaseJournal(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // A record that can't be written now goes out with the next.
  Result<> write(Record record);

 private:
  std::filesystem::path directory_;
  std::unique_ptr<AuditWriter> writer_;
};

}  // namespace postern
