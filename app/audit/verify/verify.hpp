// Whether an audit directory is as Postern wrote it: see docs/guides/audit-integrity.md.
#pragma once

#include <functional>

#include "broker/audit/fault.hpp"
#include "broker/audit/keys.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/time.hpp"

namespace postern {

enum class StreamState {
  sealed,    // its writer ended in order, and all of it is signed
  live,      // it is being written
  unsealed,  // its writer died, or this is a copy of a live stream
  faulty,
};
BOOST_DESCRIBE_ENUM(StreamState, sealed, live, unsealed, faulty)

struct VerifiedStream {
  std::string stream;
  StreamState state = StreamState::faulty;
  std::uint64_t files = 0;
  std::uint64_t first_seq = 0;  // above 1 once retention has removed files
  std::uint64_t records = 0;
  std::uint64_t unsigned_records = 0;  // after the last checkpoint
  bool torn = false;                   // it ends in part of a line, as after a crash
};
BOOST_DESCRIBE_STRUCT(VerifiedStream, (),
                      (stream, state, files, first_seq, records, unsigned_records, torn))

struct Verification {
  std::vector<VerifiedStream> streams;
  std::vector<LogFault> faults;       // the first of each stream; none if the log is intact
  std::uint64_t streams_removed = 0;  // by retention, as far as the ledger still tells
};
BOOST_DESCRIBE_STRUCT(Verification, (), (streams, faults, streams_removed))

struct VerifyOptions {
  AuditPublicKeys keys;
  std::vector<std::string> anchors;  // `checkpoint` records that were kept elsewhere
  bool strict = false;               // a stream that is neither sealed nor live is a fault
  bool partial = false;              // these are only some of the streams, with no ledger
  std::function<void(std::uint64_t done, std::uint64_t total)> progress;  // in bytes
};

// Reads all of the log, and blocks meanwhile.
Result<Verification> verify_log(const std::vector<std::filesystem::path>& directories,
                                const VerifyOptions& options);

}  // namespace postern
