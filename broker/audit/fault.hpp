// What can be wrong with an audit log or its ledger.
#pragma once

#include "proxy/core/json.hpp"

namespace postern {

enum class FaultKind {
  edited,
  removed,
  reordered,
  inserted,
  rewritten,  // the chain holds, but is not the one that was signed
  truncated,
  missing_file,
  unknown_file,
  unreadable,
  bad_signature,
  unknown_key,
  unsealed,  // only if `strict`
};
BOOST_DESCRIBE_ENUM(FaultKind, edited, removed, reordered, inserted, rewritten, truncated,
                    missing_file, unknown_file, unreadable, bad_signature, unknown_key, unsealed)

struct LogFault {
  FaultKind kind;
  std::string stream;
  std::string file;
  std::uint64_t line = 0;  // 0: the file as a whole
  std::uint64_t seq = 0;   // of the first record that is wrong or missing
  std::string message;     // printable
};
BOOST_DESCRIBE_STRUCT(LogFault, (), (kind, stream, file, line, seq, message))

}  // namespace postern
