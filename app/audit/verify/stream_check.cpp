#include "app/audit/verify/stream_check.hpp"

#include <algorithm>

#include "proxy/audit/record_view.hpp"
#include "proxy/core/text.hpp"

namespace postern {

StreamCheck::Outcome StreamCheck::walk(const std::string& stream, std::vector<LogFile> files,
                                       const StreamExpectations& expected,
                                       bool checks_every_signature) {
  walk_ = {.expected = &expected,
           .next_hash = expected.hashes.upper_bound(0),
           .result = {.stream = stream, .first_seq = 1},
           .opening = ChainLine::opening(stream),
           .checks_every_signature = checks_every_signature,
           .next_file = expected.ledger.first_file};
  hash_of(0).fill('0');
  if (auto checked = check_files(files); !checked) return checked;
  return check_end();
}

bool StreamCheck::is_genuine(const Checkpoint& checkpoint) const {
  return keys_.verifies(checkpoint.key, checkpoint.signed_text(), checkpoint.signature);
}

void StreamCheck::run(const std::string& stream, const std::vector<LogFile>& files,
                      const StreamExpectations& expected, Verification& verification) {
  // A signature costs as much as hundreds of records, and the last one vouches for all before it.
  // The others matter only for saying where a fault begins.
  auto outcome = walk(stream, files, expected, false);
  if (!outcome || (walk_.last_checkpoint && !is_genuine(*walk_.last_checkpoint))) {
    outcome = walk(stream, files, expected, true);
  }
  VerifiedStream& result = walk_.result;
  if (outcome) {
    const bool sealed = walk_.final || expected.ledger.sealed;
    result.state = walk_.live ? StreamState::live : StreamState::unsealed;
    if (sealed) result.state = StreamState::sealed;
    result.torn = result.torn && !walk_.live;
    if (sealed) result.unsigned_records = 0;
  } else {
    verification.faults.push_back(std::move(outcome.error()));
  }
  verification.streams.push_back(std::move(result));
}

StreamCheck::Outcome StreamCheck::check_files(std::vector<LogFile>& files) {
  for (std::size_t at = 0; at < files.size(); ++at) {
    const LogFile file = files[at];
    walk_.live = at + 1 == files.size() && is_being_written(file);
    // A writer that dies while it rotates leaves an empty file that nothing points to.
    if (file.size == 0 && at > 0 && at + 1 == files.size() && walk_.next_file.empty()) break;
    if (auto begun = begin_file(file); !begun) return begun;
    if (auto checked = check_file(file); !checked) return checked;
    if (!walk_.checks_every_signature) advance_(file.size);
    // It may have rotated since the directory was listed.
    const auto next = file.path.parent_path() / walk_.next_file;
    std::error_code error;
    if (at + 1 == files.size() && !walk_.next_file.contains('/') && walk_.next_file != file.name &&
        std::filesystem::is_regular_file(next, error)) {
      files.push_back({next, walk_.next_file, file.stream, walk_.seq + 1});
    }
  }
  return {};
}

StreamCheck::Outcome StreamCheck::begin_file(const LogFile& file) {
  const StreamExpectations& expected = *walk_.expected;
  if (walk_.result.files == 0) {
    if (file.first_seq > expected.ledger.first_seq && !expected.may_start_anywhere) {
      walk_.seq = expected.ledger.first_seq - 1;
      walk_.place.file = file.path;
      return missing_file(expected.ledger.first_file);
    }
    walk_.result.first_seq = file.first_seq;
    walk_.seq = walk_.signed_seq = file.first_seq - 1;
    walk_.prev_is_known = walk_.seq == 0;
    walk_.next_hash = expected.hashes.upper_bound(walk_.seq);
  } else if (walk_.next_file.empty() && file.first_seq > walk_.seq + 1) {
    return fault(FaultKind::truncated, walk_.seq + 1,
                 fmt::format("the file has been cut off after record {}", walk_.seq));
  } else if (file.first_seq > walk_.seq + 1) {
    return missing_file(walk_.next_file);
  } else if (file.name != walk_.next_file || walk_.result.torn) {
    if (!walk_.result.torn) walk_.place = {file.path, 0};
    return fault(FaultKind::inserted, walk_.seq + 1,
                 fmt::format("this is not what followed record {}", walk_.seq));
  }
  ++walk_.result.files;
  walk_.end_of_last_file = std::exchange(walk_.place, {file.path, 0});
  walk_.next_file.clear();
  return {};
}

StreamCheck::Outcome StreamCheck::check_file(const LogFile& file) {
  auto opened = LineReader::open(file);
  if (!opened) return fault(FaultKind::unreadable, walk_.seq + 1, opened.error().message);
  // A writer removes its file if that stayed empty.
  if (!*opened) return file.size == 0 ? Outcome() : missing_file(file.name);
  LineReader& lines = **opened;
  while (const auto line = lines.next()) {
    ++walk_.place.line;
    if (auto checked = check_line(*line, lines); !checked) return checked;
  }
  if (lines.failure()) return fault(FaultKind::unreadable, walk_.seq + 1, lines.failure()->message);
  walk_.result.torn = !lines.unfinished().empty();
  if (walk_.result.torn) ++walk_.place.line;
  return {};
}

StreamCheck::Outcome StreamCheck::check_line(std::string_view line, LineReader& rest) {
  const auto seq = walk_.seq + 1;
  const LedgerStream& ledger = walk_.expected->ledger;
  if (walk_.final || (ledger.sealed && seq > ledger.last_known->seq)) {
    return fault(FaultKind::inserted, seq, "this line has been added after the stream's end");
  }
  const auto parts = ChainLine::parse(line, walk_.opening);
  if (parts && !std::exchange(walk_.prev_is_known, true)) {
    std::ranges::copy(parts->prev, hash_of(walk_.seq).begin());
  }
  const auto prev = text_of(hash_of(walk_.seq));
  if (!parts || parts->seq != seq || parts->prev != prev) {
    auto found = diagnose({std::string(line), walk_.opening, seq, prev}, rest);
    if (found.blames_line_before && --walk_.place.line == 0 && walk_.result.files > 1) {
      walk_.place = walk_.end_of_last_file;
    }
    return fault(found.kind, found.blames_line_before ? seq - 1 : seq, std::move(found.message));
  }
  walk_.next_file.clear();
  if (parts->event_onward.starts_with("checkpoint\"")) {
    if (auto checked = check_checkpoint(line); !checked) return checked;
  } else {
    ++walk_.result.unsigned_records;
    RecordView record;
    if (parts->event_onward.starts_with("rotate\"") && record.parse(line)) {
      walk_.next_file = record.text("next");
    }
  }
  hash_of(seq) = hasher_(line);
  const auto end = walk_.expected->hashes.end();
  for (; walk_.next_hash != end && walk_.next_hash->first == seq; ++walk_.next_hash) {
    if (walk_.next_hash->second != text_of(hash_of(seq))) return rewritten_up_to(seq);
  }
  walk_.seq = seq;
  ++walk_.result.records;
  return {};
}

StreamCheck::Outcome StreamCheck::check_checkpoint(std::string_view line) {
  const auto seq = walk_.seq + 1;
  RecordView record;
  const auto checkpoint = record.parse(line) ? Checkpoint::from(record) : Checkpoint();
  const auto signed_seq = checkpoint.point.seq;
  if (!checkpoint.key.empty() && !keys_.contains(checkpoint.key)) {
    return fault(FaultKind::unknown_key, seq,
                 fmt::format("checkpoint {} names the key {}, which was not given", seq,
                             printable(checkpoint.key, 64)));
  }
  // One that reaches no further than the last must not stand in for it.
  const bool can_wait = !walk_.checks_every_signature && signed_seq > walk_.signed_seq;
  if (can_wait) walk_.last_checkpoint = checkpoint;
  if (!can_wait && !is_genuine(checkpoint)) {
    return fault(
        FaultKind::bad_signature, seq,
        fmt::format("the signature of checkpoint {} is not valid; it or any record from {} "
                    "on may have been changed",
                    seq, walk_.signed_seq + 1));
  }
  if (signed_seq >= seq || seq - signed_seq >= checkpoint_reach ||
      (checkpoint.final && signed_seq != walk_.seq)) {
    return rewritten_up_to(seq);
  }
  // No signature covers a checkpoint's own line, so it must not pass for another record.
  constexpr std::size_t checkpoint_members = 12;
  const bool is_left_unsigned = checkpoint.final && !walk_.expected->ledger.sealed;
  if (record.event() != "checkpoint" ||
      (is_left_unsigned && record.members().size() != checkpoint_members)) {
    return fault(FaultKind::edited, seq, fmt::format("record {} has been edited", seq));
  }
  // What it signs may have gone with the file before.
  if (signed_seq + 1 < walk_.result.first_seq) return {};
  if (text_of(hash_of(signed_seq)) != checkpoint.point.hash) return rewritten_up_to(signed_seq);
  walk_.signed_seq = std::max(walk_.signed_seq, signed_seq);
  walk_.result.unsigned_records = walk_.seq - walk_.signed_seq;
  walk_.final = checkpoint.final;
  return {};
}

StreamCheck::Outcome StreamCheck::check_end() {
  const StreamExpectations& expected = *walk_.expected;
  // Retention takes a stream's last file last. Without that end, nothing would vouch for a file
  // that has been put in the place of a removed stream.
  if (!walk_.next_file.empty() && (expected.ledger.opened || !expected.may_start_anywhere))
    return missing_file(walk_.next_file);
  if (walk_.next_hash != expected.hashes.end() && walk_.next_file.empty()) {
    return fault(FaultKind::truncated, walk_.seq + 1,
                 fmt::format("the stream has been cut off after record {}; it had at least {}",
                             walk_.seq, expected.hashes.rbegin()->first));
  }
  if (walk_.result.torn && (walk_.final || expected.ledger.sealed)) {
    return fault(FaultKind::inserted, walk_.seq + 1, "text has been added after the stream's end");
  }
  return {};
}

std::unexpected<LogFault> StreamCheck::fault(FaultKind kind, std::uint64_t seq,
                                             std::string message) const {
  return std::unexpected(LogFault{kind, walk_.result.stream, printable(walk_.place.file),
                                  walk_.place.line, seq, std::move(message)});
}

std::unexpected<LogFault> StreamCheck::missing_file(const std::string& name) const {
  const auto path = std::filesystem::path(walk_.place.file).parent_path() / name;
  return std::unexpected(LogFault{
      FaultKind::missing_file, walk_.result.stream, printable(path.native()), 0, walk_.seq + 1,
      fmt::format("the file that starts with record {} is missing", walk_.seq + 1)});
}

std::unexpected<LogFault> StreamCheck::rewritten_up_to(std::uint64_t seq) const {
  const auto first = std::min(walk_.signed_seq + 1, seq);
  if (first == seq)
    return fault(FaultKind::edited, seq, fmt::format("record {} has been edited", seq));
  return fault(FaultKind::rewritten, first,
               fmt::format("records {} to {} are not those that were signed: at least one has been "
                           "changed, and the chain made to fit",
                           first, seq));
}

}  // namespace postern
