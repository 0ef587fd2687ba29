// The signed list of a directory's streams. A stream's own checkpoints can't show that all of it,
// or its end, has gone; this can, and it tells such a loss from retention.
//
// Each key has one, `KEY.ledger`, which all brokers with that key append to under a lock. Its lines
// are chained, and whoever appends first checks the signature of the last. So one good signature
// vouches for every line that is chained before it.
#pragma once

#include "broker/audit/fault.hpp"
#include "broker/audit/keys.hpp"
#include "proxy/audit/checkpoint.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

enum class LedgerEvent {
  opened,     // the stream begins, in `file`
  reached,    // it has this record
  sealed,     // it ends with this record
  pruned,     // retention took its records up to `seq`; it goes on in `file`
  removed,    // retention took all of it, which had last been heard of at `time`
  compacted,  // the entries of `seq` removed streams, up to `time`, have been dropped
};
BOOST_DESCRIBE_ENUM(LedgerEvent, opened, reached, sealed, pruned, removed, compacted)

struct LedgerEntry {
  LedgerEvent event;
  ChainPoint point;
  std::string file;
  WallTime time = wall_now();
};

struct LedgerStream {
  bool opened = false;
  bool sealed = false;
  bool removed = false;
  WallTime last_heard_of;
  std::uint64_t first_seq = 1;  // that retention has left
  std::string first_file;
  std::optional<ChainPoint> last_known;
};

// What all the ledgers of some directories say, as far as the keys vouch for it.
struct LedgerFacts {
  static Result<LedgerFacts> read(const std::vector<std::filesystem::path>& directories,
                                  const AuditPublicKeys& keys);

  std::map<std::string, LedgerStream> streams;
  std::uint64_t forgotten_streams = 0;
  WallTime removed_until;  // when the latest removed stream was last heard of
  std::size_t ledgers = 0;
  std::vector<LogFault> faults;
};

// Any thread may use it.
class AuditLedger {
 public:
  AuditLedger(const std::filesystem::path& directory, AuditKey key);

  // The file keeps room on the disk past its end, which only retention's entries may use up.
  Result<> append(const std::vector<LedgerEntry>& entries) const;
  // Sets that room aside again, if the disk has it.
  void keep_room() const;
  // Whether an entry is not ruled out by a full disk.
  bool has_room_for(std::size_t entries) const;
  Result<> sync() const;
  // Drops the entries that no longer say anything. A ledger with a fault stays as it is.
  Result<> compact() const;

 private:
  Result<UniqueFd> lock() const;

  std::filesystem::path path_;
  AuditKey key_;
};

}  // namespace postern
