// Walks one stream's chain, up to its first fault.
#pragma once

#include "app/audit/verify/chain_line.hpp"
#include "broker/audit/ledger.hpp"

namespace postern {

// What is known of a stream from outside it.
struct StreamExpectations {
  LedgerStream ledger;
  std::multimap<std::uint64_t, std::string> hashes;  // by `seq`, from the ledger and from anchors
  bool may_start_anywhere = false;
};

class StreamCheck {
 public:
  // `advance` hears of each file's size once that has been read.
  StreamCheck(const AuditPublicKeys& keys, std::function<void(std::uint64_t)> advance)
      : keys_(keys), advance_(std::move(advance)) {}

  // Adds the stream, and its fault if it has one.
  void run(const std::string& stream, const std::vector<LogFile>& files,
           const StreamExpectations& expected, Verification& verification);

 private:
  using Outcome = std::expected<void, LogFault>;
  struct Place {
    std::string file;
    std::uint64_t line = 0;
  };
  struct Walk {
    const StreamExpectations* expected = nullptr;
    std::multimap<std::uint64_t, std::string>::const_iterator next_hash;
    VerifiedStream result;
    std::string opening;
    std::uint64_t seq = 0;  // of the last good record
    std::uint64_t signed_seq = 0;
    bool checks_every_signature = false;
    std::optional<Checkpoint> last_checkpoint;
    bool prev_is_known = true;
    bool final = false;
    bool live = false;
    Place place;
    Place end_of_last_file;
    std::string next_file;  // if the last record was a `rotate`
  };

  Outcome walk(const std::string& stream, std::vector<LogFile> files,
               const StreamExpectations& expected, bool checks_every_signature);
  bool is_genuine(const Checkpoint& checkpoint) const;
  Outcome check_files(std::vector<LogFile>& files);
  Outcome begin_file(const LogFile& file);
  Outcome check_file(const LogFile& file);
  Outcome check_line(std::string_view line, LineReader& rest);
  Outcome check_checkpoint(std::string_view line);
  Outcome check_end();
  HexHash& hash_of(std::uint64_t seq) { return hashes_[seq % checkpoint_reach]; }
  std::unexpected<LogFault> fault(FaultKind kind, std::uint64_t seq, std::string message) const;
  std::unexpected<LogFault> missing_file(const std::string& name) const;
  std::unexpected<LogFault> rewritten_up_to(std::uint64_t seq) const;

  const AuditPublicKeys& keys_;
  std::function<void(std::uint64_t)> advance_;
  LineHasher hasher_;
  std::vector<HexHash> hashes_ = std::vector<HexHash>(checkpoint_reach);
  Walk walk_;
};

}  // namespace postern
