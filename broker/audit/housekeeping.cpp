#include "broker/audit/housekeeping.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <span>

#include "broker/audit/ledger.hpp"
#include "proxy/audit/log_files.hpp"
#include "proxy/core/c_ptr.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::string_view tidying_stamp = "tidied";
constexpr std::size_t compression_frame_bytes = std::size_t{128} << 10U;
// The last file of a stream stays plain for a while, for `grep` and `jq`.
constexpr std::chrono::hours plain_time{24};
constexpr std::uint64_t least_worth_compressing = std::uint64_t{16} << 10U;

UniqueFd open_directory_to_lock(const std::filesystem::path& directory) {
  return UniqueFd(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// A file is not locked in the moment after it is made, hence the minute.
bool has_ended(const LedgerStream& known, const LogFile& last, WallTime now) {
  return known.sealed || (last.modified + std::chrono::minutes(1) < now && !is_being_written(last));
}

// Oldest first. A stream loses only its beginning, so what is left can be verified.
struct Removal {
  LedgerEntry entry;
  const LogFile* file;  // null if the stream has none left
};
using RetentionPlan = std::vector<Removal>;

RetentionPlan plan_retention(const LogStreams& streams, const LedgerFacts& facts,
                             const AuditSettings& settings) {
  const auto now = wall_now();
  const auto too_old = [&](WallTime time) {
    return settings.max_age && time + *settings.max_age < now;
  };
  RetentionPlan fileless;
  std::multimap<WallTime, Removal> candidates;
  std::uint64_t size = 0;
  for (const auto& [name, known] : facts.streams) {
    const auto found = streams.find(name);
    LedgerEntry removal{LedgerEvent::removed, {name}, "", known.last_heard_of};
    if (found == streams.end()) {
      const bool was_empty = known.sealed && known.last_known->seq == 0;
      if (!known.removed && (was_empty || too_old(known.last_heard_of)))
        fileless.push_back({removal, nullptr});
      continue;
    }
    const auto& files = found->second;
    WallTime time;
    for (std::size_t at = 0; at < files.size(); ++at) {
      size += files[at].size;
      time = std::max(time, files[at].modified);
      if (at + 1 < files.size()) {
        const LogFile& next = files[at + 1];
        const LedgerEntry pruning{LedgerEvent::pruned, {name, next.first_seq - 1}, next.name};
        candidates.emplace(time, Removal{pruning, &files[at]});
      } else if (has_ended(known, files[at], now)) {
        // The signed time counts too, so backdating a file does not get it removed.
        removal.time = std::max(std::min(time, now), known.last_heard_of);
        candidates.emplace(std::max(time, removal.time), Removal{removal, &files[at]});
      }
    }
  }
  RetentionPlan plan;
  for (const auto& [time, candidate] : candidates) {
    if (!too_old(time) && size <= settings.max_size.value_or(size)) break;
    size -= candidate.file->size;
    plan.push_back(candidate);
  }
  // Last, since they take room and give none back.
  plan.insert(plan.end(), fileless.begin(), fileless.end());
  return plan;
}

Result<> sign_removals(std::span<const Removal> lot, const AuditLedger& ledger) {
  std::vector<LedgerEntry> entries;
  std::ranges::transform(lot, std::back_inserter(entries), &Removal::entry);
  if (auto noted = ledger.append(entries); !noted) return noted;
  return ledger.sync();
}

Result<> remove_log_files(std::span<const Removal> lot, Housekeeping& done) {
  for (const Removal& removal : lot) {
    if (removal.file == nullptr) continue;
    if (::unlink(removal.file->path.c_str()) != 0)
      return fail_errno("cannot remove {}", removal.file->path.native());
    ++done.files_removed;
    done.bytes_removed += removal.file->size;
  }
  return {};
}

// In lots that grow, so that on a full disk each makes the room for the next.
Result<> carry_out(std::span<const Removal> plan, const AuditLedger& ledger, Housekeeping& done) {
  for (std::size_t most = 1; !plan.empty(); most *= 2) {
    const auto lot = plan.first(std::min(most, plan.size()));
    plan = plan.subspan(lot.size());
    // A ledger has no spare room if it was copied, and then the files must go first.
    std::size_t gone = 0;
    for (; gone < lot.size() && !ledger.has_room_for(lot.size()); ++gone) {
      if (auto removed = remove_log_files(lot.subspan(gone, 1), done); !removed) return removed;
    }
    if (auto noted = sign_removals(lot, ledger); !noted) return noted;
    if (auto removed = remove_log_files(lot.subspan(gone), done); !removed) return removed;
  }
  return {};
}

// False if it was stopped.
Result<bool> write_compressed(int source, int target, const std::stop_token& stop) {
  const CPtr<ZSTD_CCtx, ZSTD_freeCCtx> context(ZSTD_createCCtx());
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string plain(compression_frame_bytes, '\0');
  std::string frame(ZSTD_compressBound(plain.size()), '\0');
  while (!stop.stop_requested()) {
    const auto got = ::read(source, plain.data(), plain.size());
    if (got < 0) return fail_errno("reading");
    if (got == 0) return true;
    const auto size = ZSTD_compress2(context.get(), frame.data(), frame.size(), plain.data(),
                                     static_cast<std::size_t>(got));
    if (ZSTD_isError(size) != 0) return fail("{}", ZSTD_getErrorName(size));
    if (auto written = write_all(target, {frame.data(), size}); !written) return pass(written);
  }
  return false;
}

Result<bool> compress_log_file(const LogFile& file, int directory, const std::stop_token& stop) {
  // One name will do under the directory's lock, and a crash leaves no second draft.
  constexpr const char* draft = "compressing.tmp";
  const UniqueFd source(
      ::openat(directory, file.name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (!source && errno == ENOENT) return false;
  if (!source || ::fstat(source.get(), &status) != 0) return fail_errno("opening");
  ::unlinkat(directory, draft, 0);
  const UniqueFd target(::openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640));
  if (!target) return fail_errno("making {}", draft);
  auto whole = write_compressed(source.get(), target.get(), stop);
  const std::array times{status.st_atim, status.st_mtim};
  const auto name = file.name + std::string(compressed_log_suffix);
  if (whole && *whole &&
      (::futimens(target.get(), times.data()) != 0 || ::fsync(target.get()) != 0 ||
       ::renameat(directory, draft, directory, name.c_str()) != 0 || ::fsync(directory) != 0 ||
       ::unlinkat(directory, file.name.c_str(), 0) != 0)) {
    whole = fail_errno("replacing it");
  }
  ::unlinkat(directory, draft, 0);
  return whole;
}

Result<> compress_closed_files(const LogStreams& streams, const LedgerFacts& facts, int directory,
                               const std::stop_token& stop, Housekeeping& done) {
  const auto now = wall_now();
  for (const auto& [name, files] : streams) {
    const auto known = facts.streams.find(name);
    if (known == facts.streams.end()) continue;
    for (std::size_t at = 0; at < files.size() && !stop.stop_requested(); ++at) {
      const LogFile& file = files[at];
      // The writer makes the next file just before it ends this one.
      const bool rotated = at + 1 < files.size() && files[at + 1].size > 0;
      if (file.compressed ||
          (!rotated && (file.size < least_worth_compressing || file.modified + plain_time > now ||
                        !has_ended(known->second, file, now)))) {
        continue;
      }
      auto compressed = compress_log_file(file, directory, stop);
      if (!compressed)
        return fail("cannot compress {}: {}", file.path.native(), compressed.error().message);
      if (*compressed) ++done.files_compressed;
    }
  }
  return {};
}

void stamp_as_tidied(int directory) {
  const UniqueFd stamp(::openat(directory, std::string(tidying_stamp).c_str(),
                                O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0640));
  if (stamp) ::futimens(stamp.get(), nullptr);
}

}  // namespace

Result<Housekeeping> tidy_audit_directory(const std::filesystem::path& directory,
                                          const std::filesystem::path& key_directory,
                                          const AuditSettings& settings,
                                          const std::stop_token& stop) {
  const UniqueFd lock = open_directory_to_lock(directory);
  if (!lock) return fail_errno("cannot open the audit directory {}", directory.native());
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Housekeeping{.put_off = true};
  }
  auto key = AuditKey::load_or_create(key_directory);
  if (!key) return pass(key);
  auto keys = AuditPublicKeys::load(key_directory);
  if (!keys) return pass(keys);
  auto facts = LedgerFacts::read({directory}, *keys);
  if (!facts) return pass(facts);
  auto streams = list_log_streams(directory);
  if (!streams) return pass(streams);

  // Compression comes first, so that no file is removed for a size that it need not have.
  Housekeeping done;
  Result<> compressed;
  if (settings.compress)
    compressed = compress_closed_files(*streams, *facts, lock.get(), stop, done);
  if (done.files_compressed > 0) streams = list_log_streams(directory);
  if (!streams) return pass(streams);
  const AuditLedger ledger(directory, std::move(*key));
  const auto plan = plan_retention(*streams, *facts, settings);
  if (auto removed = carry_out(plan, ledger, done); !removed) return pass(removed);
  // It may have lacked the room that there is now. Files that are gone are passed over.
  if (!compressed && done.files_removed > 0)
    compressed = compress_closed_files(*streams, *facts, lock.get(), stop, done);
  if (!facts->streams.empty()) {
    auto compacted = ledger.compact();
    ledger.keep_room();
    if (!compacted) return pass(compacted);
  }
  stamp_as_tidied(lock.get());
  if (!compressed) return pass(compressed);
  return done;
}

std::chrono::milliseconds time_since_tidying(const std::filesystem::path& directory) {
  struct stat status{};
  ::stat((directory / tidying_stamp).c_str(), &status);
  // A stamp from the future must not put it off for ever.
  return std::chrono::abs(wall_now() - WallTime(std::chrono::seconds(status.st_mtim.tv_sec)));
}

UniqueFd hold_off_housekeeping(const std::filesystem::path& directory) {
  UniqueFd lock = open_directory_to_lock(directory);
  ::flock(lock.get(), LOCK_SH);
  return lock;
}

}  // namespace postern
