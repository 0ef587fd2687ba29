#include "app/audit/verify/verify.hpp"

#include <algorithm>

#include "app/audit/verify/stream_check.hpp"
#include "broker/audit/housekeeping.hpp"
#include "proxy/audit/record_view.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

using Directories = std::vector<std::filesystem::path>;
using Expectations = std::map<std::string, StreamExpectations>;

// A stream may be spread over directories, as when old files have been moved to an archive.
Result<LogStreams> list_streams_to_verify(const Directories& directories) {
  LogStreams all;
  for (const auto& directory : directories) {
    auto streams = list_log_streams(directory);
    if (!streams) return streams;
    for (auto& [stream, files] : *streams)
      std::ranges::move(files, std::back_inserter(all[stream]));
  }
  for (auto& [stream, files] : all) std::ranges::sort(files, {}, &LogFile::first_seq);
  return all;
}

Result<Expectations> gather_expectations(const LedgerFacts& facts, const VerifyOptions& options) {
  Expectations expected;
  for (const auto& [stream, known] : facts.streams) {
    StreamExpectations& of_stream = expected[stream];
    of_stream.ledger = known;
    of_stream.may_start_anywhere = known.removed;
    if (known.last_known) of_stream.hashes.emplace(known.last_known->seq, known.last_known->hash);
  }
  RecordView record;
  for (const auto& line : options.anchors) {
    const auto anchor = record.parse(line) ? Checkpoint::from(record) : Checkpoint();
    if (!options.keys.verifies(anchor.key, anchor.signed_text(), anchor.signature)) {
      return fail("this is not a checkpoint that one of the keys signed: {}", printable(line, 100));
    }
    const bool may_be_forgotten = parse_audit_time(anchor.time) <= facts.removed_until;
    const auto [entry, is_new] = expected.try_emplace(anchor.point.stream);
    if (!facts.streams.contains(anchor.point.stream)) {
      bool& removed = entry->second.ledger.removed;
      removed = (is_new || removed) && may_be_forgotten;
    }
    entry->second.hashes.emplace(anchor.point.seq, anchor.point.hash);
  }
  return expected;
}

void report_absent_streams(const Expectations& expected, const LogStreams& streams,
                           Verification& verification) {
  for (const auto& [stream, known] : expected) {
    const bool was_empty = known.ledger.sealed && known.ledger.last_known->seq == 0;
    if (streams.contains(stream) || was_empty) continue;
    if (known.ledger.removed) {
      if (known.ledger.opened) ++verification.streams_removed;
      continue;
    }
    const auto name = known.ledger.first_file.empty() ? fmt::format("*-{}.jsonl", stream)
                                                      : known.ledger.first_file;
    verification.faults.push_back({FaultKind::missing_file, stream, printable(name), 0,
                                   known.ledger.first_seq,
                                   "the file is missing, and with it all of its stream"});
  }
}

// A stream is in the ledger before its first record is written, so the ledger is read again here.
Result<> report_unlisted_streams(const std::vector<const LogFile*>& unlisted,
                                 const Directories& directories, const VerifyOptions& options,
                                 Verification& verification) {
  auto facts = LedgerFacts::read(directories, options.keys);
  if (!facts) return pass(facts);
  for (const LogFile* file : unlisted) {
    if (facts->streams.contains(file->stream)) continue;
    const auto stream =
        std::ranges::find(verification.streams, file->stream, &VerifiedStream::stream);
    if (std::exchange(stream->state, StreamState::faulty) == StreamState::faulty) continue;
    verification.faults.push_back(
        {FaultKind::unknown_file, file->stream, printable(file->path.native()), 0, file->first_seq,
         facts->ledgers == 0
             ? "the ledger that lists this stream is missing; for a copy of some files, use "
               "--partial"
             : "the ledger does not list this stream: the file has been added, or the ledger cut"});
  }
  return {};
}

}  // namespace

Result<Verification> verify_log(const Directories& directories, const VerifyOptions& options) {
  std::vector<UniqueFd> holds;
  std::ranges::transform(directories, std::back_inserter(holds), hold_off_housekeeping);
  // The ledger comes first: whatever it tells of is in the files by then.
  auto facts = options.partial ? LedgerFacts() : LedgerFacts::read(directories, options.keys);
  if (!facts) return pass(facts);
  auto expected = gather_expectations(*facts, options);
  if (!expected) return pass(expected);
  auto streams = list_streams_to_verify(directories);
  if (!streams) return pass(streams);

  Verification verification{.faults = facts->faults, .streams_removed = facts->forgotten_streams};
  report_absent_streams(*expected, *streams, verification);
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  for (const auto& [stream, files] : *streams) {
    for (const LogFile& file : files) total += file.size;
  }
  StreamCheck check(options.keys, [&](std::uint64_t bytes) {
    if (options.progress) options.progress(done += bytes, total);
  });
  std::vector<const LogFile*> unlisted;
  for (const auto& [stream, files] : *streams) {
    const auto file = printable(files.back().path.native());
    if (!files.front().is_named_by_postern()) {
      verification.faults.push_back(
          {FaultKind::unknown_file, "", file, 0, 0,
           "Postern gives no file such a name, yet queries would read it"});
      continue;
    }
    StreamExpectations& of_stream = (*expected)[stream];
    if (!of_stream.ledger.opened && files.size() == 1 && files.front().size == 0 &&
        of_stream.hashes.empty()) {
      continue;
    }
    if (!of_stream.ledger.opened) of_stream.may_start_anywhere = true;
    if (!of_stream.ledger.opened && !options.partial) unlisted.push_back(&files.front());
    check.run(stream, files, of_stream, verification);
    const VerifiedStream& result = verification.streams.back();
    if (options.strict && result.state == StreamState::unsealed) {
      verification.faults.push_back({FaultKind::unsealed, stream, file, 0,
                                     result.first_seq + result.records - result.unsigned_records,
                                     "the stream was not sealed, so its end is not vouched for"});
    }
  }
  if (!unlisted.empty()) {
    auto reported = report_unlisted_streams(unlisted, directories, options, verification);
    if (!reported) return pass(reported);
  }
  return verification;
}

}  // namespace postern
