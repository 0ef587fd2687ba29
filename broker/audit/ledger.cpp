#include "broker/audit/ledger.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "broker/audit/line_reader.hpp"
#include "proxy/audit/record_view.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::string_view ledger_extension = ".ledger";
constexpr std::string_view ledger_signature_start = R"(,"signature":")";
constexpr std::string_view ledger_signing_prefix = "postern-ledger 1 ";
constexpr std::chrono::seconds ledger_lock_patience{5};
constexpr std::size_t ledger_tail_bytes = 2048;  // several lines
constexpr std::size_t ledger_line_bytes = 400;   // of retention's, at most
constexpr std::size_t ledger_spare_bytes = std::size_t{16} << 10U;

const std::string& ledger_start_hash() {
  static const std::string zeros(64, '0');
  return zeros;
}

// Has the disk set room aside past the file's end. False if it is full: one that can't set room
// aside at all shows that at the write.
bool reserve_past_end(int file, std::size_t bytes) {
  const auto end = ::lseek(file, 0, SEEK_END);
  return ::fallocate(file, FALLOC_FL_KEEP_SIZE, end, static_cast<off_t>(bytes)) == 0 ||
         (errno != ENOSPC && errno != EDQUOT);
}

bool is_removal(const LedgerEntry& entry) {
  return entry.event == LedgerEvent::pruned || entry.event == LedgerEvent::removed;
}

bool is_signed_ledger_line(std::string_view line, const AuditPublicKeys& keys,
                           const std::string& key) {
  const auto at = line.rfind(ledger_signature_start);
  if (at == std::string_view::npos || !line.ends_with("\"}")) return false;
  auto signature = line.substr(at + ledger_signature_start.size());
  signature = signature.substr(0, signature.size() - 2);
  return keys.verifies(key, fmt::format("{}{}", ledger_signing_prefix, line.substr(0, at)),
                       signature);
}

// Only the last line needs a signature.
std::string write_ledger_lines(const std::vector<LedgerEntry>& entries, std::string prev,
                               const AuditKey& key) {
  std::string lines;
  for (const LedgerEntry& entry : entries) {
    const bool has_hash = entry.event == LedgerEvent::reached || entry.event == LedgerEvent::sealed;
    Record record(boost::describe::enum_to_string(entry.event, ""), entry.time);
    record.text("stream", entry.point.stream).number("seq", entry.point.seq);
    record.text("hash", has_hash ? entry.point.hash : "")
        .text("file", entry.file)
        .text("prev", prev);
    auto line = fmt::format(R"({{"v":1{})", record.members());
    if (&entry == &entries.back()) {
      const auto signature = key.sign(fmt::format("{}{}", ledger_signing_prefix, line));
      line += fmt::format("{}{}\"", ledger_signature_start, signature);
    }
    line += '}';
    prev = to_hex(sha256(line));
    lines.append(line).append("\n");
  }
  return lines;
}

struct LedgerContent {
  std::vector<LedgerEntry> entries;  // those that a signature vouches for
  std::uint64_t first_bad_line = 0;
  bool has_unknown_entries = false;
};

// `run` holds lines that are chained to each other. `end` is the number of the last.
void take_vouched_lines(std::vector<std::string>& run, std::uint64_t end,
                        const AuditPublicKeys& keys, const std::string& key,
                        LedgerContent& content) {
  const bool was_intact = content.first_bad_line == 0;
  for (; !run.empty() && !is_signed_ledger_line(run.back(), keys, key); run.pop_back(), --end) {
    if (was_intact) content.first_bad_line = end;
  }
  RecordView record;
  for (const auto& line : run) {
    LedgerEvent event{};
    if (!record.parse(line) ||
        !boost::describe::enum_from_string(std::string(record.event()).c_str(), event)) {
      content.has_unknown_entries = true;
      continue;
    }
    content.entries.push_back({event,
                               {record.text("stream"), record.number("seq"), record.text("hash")},
                               record.text("file"),
                               record.time()});
  }
  run.clear();
}

Result<LedgerContent> read_ledger(const std::filesystem::path& path, const AuditPublicKeys& keys) {
  auto lines = LineReader::open({.path = path});
  if (!lines) return pass(lines);
  LedgerContent content;
  if (!*lines) return content;
  const std::string key = path.stem();
  std::vector<std::string> run;
  std::string prev = ledger_start_hash();
  std::uint64_t number = 0;
  for (RecordView record; const auto line = (*lines)->next(); ++number) {
    if (!record.parse(*line) || record.text("prev") != prev) {
      take_vouched_lines(run, number, keys, key, content);
      if (content.first_bad_line == 0) content.first_bad_line = number + 1;
    }
    run.emplace_back(*line);
    prev = to_hex(sha256(*line));
  }
  if ((*lines)->failure()) return std::unexpected(*(*lines)->failure());
  take_vouched_lines(run, number, keys, key, content);
  return content;
}

void add_ledger_fact(const LedgerEntry& entry, LedgerFacts& facts) {
  if (entry.event == LedgerEvent::compacted || entry.event == LedgerEvent::removed) {
    facts.removed_until = std::max(facts.removed_until, entry.time);
  }
  if (entry.event == LedgerEvent::compacted) {
    facts.forgotten_streams += entry.point.seq;
    return;
  }
  LedgerStream& stream = facts.streams[entry.point.stream];
  if (entry.event == LedgerEvent::removed) {
    stream.removed = true;
  } else if (entry.event == LedgerEvent::pruned) {
    if (entry.point.seq < stream.first_seq) return;
    stream.first_seq = entry.point.seq + 1;
    stream.first_file = entry.file;
  } else if (entry.event == LedgerEvent::opened) {
    if (stream.first_seq == 1 && !stream.opened) stream.first_file = entry.file;
    stream.last_heard_of = std::max(stream.last_heard_of, entry.time);
    stream.opened = true;
  } else if (!stream.sealed && (!stream.last_known || entry.point.seq >= stream.last_known->seq)) {
    // Nothing overrides what was said before, so a later proxy can't get an old stream rewritten.
    stream.sealed = entry.event == LedgerEvent::sealed;
    stream.last_heard_of = std::max(stream.last_heard_of, entry.time);
    stream.last_known = entry.point;
  }
}

Result<> add_ledger_facts(const std::filesystem::path& path, const AuditPublicKeys& keys,
                          LedgerFacts& facts) {
  ++facts.ledgers;
  const auto file = printable(path.native());
  if (!keys.contains(path.stem())) {
    facts.faults.push_back({.kind = FaultKind::unknown_key,
                            .file = file,
                            .message = "this ledger belongs to a key that was not given"});
    return {};
  }
  auto content = read_ledger(path, keys);
  if (!content) return pass(content);
  if (content->first_bad_line != 0) {
    facts.faults.push_back({.kind = FaultKind::edited,
                            .file = file,
                            .line = content->first_bad_line,
                            .message = "the ledger has been changed at this line"});
  }
  for (const LedgerEntry& entry : content->entries) {
    if (entry.event == LedgerEvent::opened && facts.streams[entry.point.stream].opened &&
        facts.streams[entry.point.stream].last_heard_of < entry.time) {
      facts.faults.push_back({.kind = FaultKind::rewritten,
                              .stream = entry.point.stream,
                              .file = file,
                              .message = fmt::format("stream {} was opened a second time",
                                                     printable(entry.point.stream))});
    }
    add_ledger_fact(entry, facts);
  }
  return {};
}

}  // namespace

Result<LedgerFacts> LedgerFacts::read(const std::vector<std::filesystem::path>& directories,
                                      const AuditPublicKeys& keys) {
  LedgerFacts facts;
  for (const auto& directory : directories) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; entry != end;
         entry.increment(error)) {
      if (entry->path().extension() != ledger_extension) continue;
      if (auto added = add_ledger_facts(entry->path(), keys, facts); !added) return pass(added);
    }
    if (error) {
      return fail("cannot read the audit directory {}: {}", directory.native(), error.message());
    }
  }
  return facts;
}

AuditLedger::AuditLedger(const std::filesystem::path& directory, AuditKey key)
    : path_(directory / (key.id() + std::string(ledger_extension))), key_(std::move(key)) {}

Result<UniqueFd> AuditLedger::lock() const {
  const auto deadline = std::chrono::steady_clock::now() + ledger_lock_patience;
  do {
    UniqueFd file(::open(path_.c_str(),
                         O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0640));
    if (!file) return fail_errno("cannot open the audit ledger {}", path_.native());
    if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
      // Compaction may have replaced the file since it was opened.
      struct stat status{};
      if (::fstat(file.get(), &status) == 0 && status.st_nlink > 0) return file;
    } else if (errno != EWOULDBLOCK) {
      return fail_errno("cannot lock the audit ledger {}", path_.native());
    }
    std::this_thread::sleep_for(std::chrono::microseconds(300));
  } while (std::chrono::steady_clock::now() < deadline);
  return fail("another process keeps the audit ledger {} locked", path_.native());
}

Result<> AuditLedger::append(const std::vector<LedgerEntry>& entries) const {
  auto file = lock();
  if (!file) return pass(file);
  const auto cannot_write = [this] {
    return fail_errno("cannot write the audit ledger {}", path_.native());
  };
  auto size = ::lseek(file->get(), 0, SEEK_END);
  if (size < 0) return cannot_write();
  std::string tail(std::min(static_cast<std::size_t>(size), ledger_tail_bytes), '\0');
  const auto tail_offset = size - std::ssize(tail);
  if (::pread(file->get(), tail.data(), tail.size(), tail_offset) != std::ssize(tail)) {
    return cannot_write();
  }
  // What follows the last line end is left from a crash.
  tail.resize(tail.rfind('\n') + 1);
  if (const auto whole = tail_offset + std::ssize(tail); whole != size) {
    size = whole;
    if (::ftruncate(file->get(), size) != 0) return cannot_write();
  }
  std::string prev = ledger_start_hash();
  if (size > 0) {
    auto last = std::string_view(tail).substr(0, tail.size() - 1);
    last.remove_prefix(last.rfind('\n') + 1);
    // Chaining to a forged line would vouch for it. The break stays for `verify` to find.
    const bool genuine = is_signed_ledger_line(last, key_.public_key(), key_.id());
    prev = genuine ? to_hex(sha256(last)) : "broken";
  }
  const auto lines = write_ledger_lines(entries, std::move(prev), key_);
  const auto spare = std::ranges::all_of(entries, is_removal) ? 0 : ledger_spare_bytes;
  if (!reserve_past_end(file->get(), lines.size() + spare)) return cannot_write();
  if (!write_all(file->get(), lines)) {
    auto failure = cannot_write();
    // If this fails too, the next append cuts the torn line.
    std::ignore = ::ftruncate(file->get(), size);
    return failure;
  }
  return {};
}

void AuditLedger::keep_room() const {
  if (const auto file = lock()) reserve_past_end(file->get(), ledger_spare_bytes);
}

bool AuditLedger::has_room_for(std::size_t entries) const {
  const auto file = lock();
  return !file || reserve_past_end(file->get(), entries * ledger_line_bytes);
}

Result<> AuditLedger::sync() const {
  const UniqueFd file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (file && ::fdatasync(file.get()) == 0) return {};
  return fail_errno("cannot sync the audit ledger {}", path_.native());
}

Result<> AuditLedger::compact() const {
  auto held = lock();
  if (!held) return pass(held);
  auto content = read_ledger(path_, key_.public_key());
  if (!content) return pass(content);
  if (content->first_bad_line != 0 || content->has_unknown_entries) return {};
  LedgerFacts facts;
  for (const LedgerEntry& entry : content->entries) add_ledger_fact(entry, facts);

  std::vector<LedgerEntry> kept{
      {LedgerEvent::compacted, {"", facts.forgotten_streams}, "", facts.removed_until}};
  for (const LedgerEntry& entry : content->entries) {
    if (entry.event == LedgerEvent::compacted) continue;
    const LedgerStream& stream = facts.streams[entry.point.stream];
    // An earlier key's ledger still lists the streams that it opened, so their removal must stay.
    if (stream.removed && stream.opened) {
      if (entry.event == LedgerEvent::opened) ++kept.front().point.seq;
      continue;
    }
    const bool superseded =
        (entry.event == LedgerEvent::reached && entry.point.seq < stream.last_known->seq) ||
        (entry.event == LedgerEvent::pruned && entry.point.seq + 1 < stream.first_seq);
    if (!superseded) kept.push_back(entry);
  }
  if (2 * kept.size() > content->entries.size()) return {};
  return replace_file(path_, write_ledger_lines(kept, ledger_start_hash(), key_), 0640);
}

}  // namespace postern
