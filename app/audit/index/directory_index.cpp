#include "app/audit/index/directory_index.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "app/audit/index/batch.hpp"
#include "app/audit/index/schema.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

constexpr std::string_view index_file_name = "index.sqlite";
constexpr std::size_t records_per_transaction = 200'000;
constexpr std::size_t records_per_progress_step = 10'000;
constexpr std::size_t open_indexed_files = 64;
// Only the progress bar depends on this guess.
constexpr std::uint64_t usual_compression_ratio = 7;

std::int64_t modified_ms(const LogFile& file) {
  return file.modified.time_since_epoch().count();
}

// Differs in a copy of the file, by what its sender can neither foresee nor set.
std::int64_t birthmark_of(const std::filesystem::path& path) {
  struct statx status{};
  ::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status);
  const auto digest = sha256(
      fmt::format("{} {} {}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
  std::int64_t mark = 0;
  for (const char byte : digest.substr(0, 4)) mark = mark * 256 + static_cast<unsigned char>(byte);
  return mark / 2;  // SQLite has 31 bits for it
}

}  // namespace

Result<std::unique_ptr<DirectoryIndex>> DirectoryIndex::open(const std::filesystem::path& directory,
                                                             AuditIndex::Start start) {
  std::error_code error;
  const auto real = std::filesystem::canonical(directory, error);
  if (error) {
    return fail("cannot read the audit directory {}: {}", directory.native(), error.message());
  }
  std::unique_ptr<DirectoryIndex> index(new DirectoryIndex(real));
  const auto path = real / index_file_name;
  if (::access(real.c_str(), W_OK) == 0) {
    // Changing a new database's journal mode does not wait for other processes.
    const UniqueFd lock(::open((real / "index.lock").c_str(),
                               O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0640));
    ::flock(lock.get(), LOCK_EX);
    index->connect(path);
    if (index->database_->damaged()) {
      index->remove_index_files();
      index->connect(path);
    }
  }
  if (!index->database_ || index->database_->failed()) index->connect({});
  if (start == AuditIndex::Start::rebuild) index->clear();
  if (auto opened = index->status(); !opened) return pass(opened);
  return index;
}

void DirectoryIndex::connect(const std::filesystem::path& path) {
  database_.reset();
  // SQLite would let everybody read it. Closing a descriptor drops this process's locks on the
  // file, so only a new one is opened here.
  if (!path.empty()) {
    const UniqueFd made(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640));
  }
  const bool writable = path.empty() || ::access(path.c_str(), W_OK) == 0;
  database_ = std::make_unique<Database>(writable ? path : std::filesystem::path());
  database_->execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536;"
      "PRAGMA journal_size_limit = 4194304");
  // An index that came with a copy of the log may have been forged to hide records.
  const auto birthmark = birthmark_of(path);
  if (database_->integer("PRAGMA user_version") != audit_schema::version ||
      database_->integer("PRAGMA application_id") != birthmark) {
    clear();
    database_->execute(fmt::format("PRAGMA application_id = {}", birthmark));
  }
}

void DirectoryIndex::remove_index_files() const {
  for (const char* suffix : {"", "-wal", "-shm"}) {
    ::unlink(fmt::format("{}/{}{}", directory_.native(), index_file_name, suffix).c_str());
  }
}

void DirectoryIndex::clear() {
  open_files_.clear();
  database_->execute("BEGIN IMMEDIATE");
  for (const char* table : audit_schema::table_names) {
    database_->execute(fmt::format("DROP TABLE IF EXISTS {}", table));
  }
  database_->execute(fmt::format("{} PRAGMA user_version = {}; COMMIT", audit_schema::tables,
                                 audit_schema::version));
}

Result<> DirectoryIndex::status() {
  const auto status = database_->take_failure();
  if (status) return {};
  if (database_->damaged()) {
    remove_index_files();
    return fail("the index of {} was damaged and has been removed; try again", directory_.native());
  }
  return fail("cannot use the index of {}: {}", directory_.native(), status.error().message);
}

std::map<std::string, DirectoryIndex::KnownFile> DirectoryIndex::known_files(
    std::string_view condition) {
  std::map<std::string, KnownFile> known;
  Statement rows(*database_,
                 fmt::format("SELECT name, id, size, modified, offset, last_line_offset,"
                             " last_line_hash FROM files WHERE {}",
                             condition));
  while (rows.step()) {
    known[rows.text(0)] = {rows.integer(1), rows.count(2), rows.integer(3),
                           rows.count(4),   rows.count(5), rows.text(6)};
  }
  return known;
}

bool DirectoryIndex::only_grew(const LogFile& file, const KnownFile& known) {
  if (known.offset == 0) return true;
  // A writer changes the time just before the size.
  if (file.size == known.size && !is_being_written(file)) return false;
  const auto lines = LineReader::open(file);
  if (!lines || !*lines) return true;
  (*lines)->seek(known.last_line_offset);
  const auto line = (*lines)->next();
  return line && to_hex(sha256(*line)) == known.last_line_hash;
}

Result<std::uint64_t> DirectoryIndex::survey() {
  // In this order, a file that another process takes in meanwhile does not look removed.
  auto known = known_files();
  auto streams = list_log_streams(directory_);
  if (!streams) return pass(streams);
  streams_ = std::move(*streams);
  unread_.clear();
  open_files_.clear();
  std::uint64_t bytes = 0;
  for (const auto& [stream, files] : streams_) {
    for (const LogFile& file : files) {
      std::uint64_t offset = 0;
      if (const auto entry = known.extract(file.name)) {
        const KnownFile& before = entry.mapped();
        if (before.size == file.size && before.modified == modified_ms(file)) continue;
        if (!only_grew(file, before)) {
          clear();
          if (auto cleared = status(); !cleared) return pass(cleared);
          return survey();
        }
        offset = before.offset;
      }
      unread_.push_back(&file);
      const auto size = file.compressed ? file.size * usual_compression_ratio : file.size;
      bytes += size - std::min(size, offset);
    }
  }
  // Rows that arrive in order of time are the cheapest to insert.
  std::ranges::sort(unread_, {}, [this](const LogFile* file) {
    return std::tie(streams_.at(file->stream).front().begun, file->stream, file->first_seq);
  });
  if (!known.empty()) drop_files(known);
  if (auto surveyed = status(); !surveyed) return pass(surveyed);
  return bytes;
}

void DirectoryIndex::drop_files(const std::map<std::string, KnownFile>& files) {
  std::string list;
  for (const auto& [name, file] : files)
    list += fmt::format("{}{}", list.empty() ? "" : ",", file.id);
  const auto times = fmt::format(
      "time BETWEEN (SELECT min(first_time) FROM files WHERE id IN ({0})) "
      "AND (SELECT max(last_time) FROM files WHERE id IN ({0}))",
      list);
  database_->execute(fmt::format(R"(
      BEGIN IMMEDIATE;
      DELETE FROM records WHERE {0} AND record >> {1} IN ({2});
      DELETE FROM postings WHERE term IN (SELECT id FROM terms) AND {0} AND record >> {1} IN ({2});
      DELETE FROM flows WHERE max(record, close) >> {1} IN ({2}) AND NOT open;
      DELETE FROM traffic WHERE file IN ({2});
      DELETE FROM files WHERE id IN ({2});
      DELETE FROM sessions WHERE NOT EXISTS (SELECT 1 FROM postings WHERE term = session);
      DELETE FROM labels WHERE session NOT IN (SELECT session FROM sessions);
      DELETE FROM terms WHERE NOT EXISTS (SELECT 1 FROM postings WHERE term = terms.id)
        AND id NOT IN (SELECT host FROM traffic UNION SELECT host FROM flows WHERE open);
      COMMIT)",
                                 times, audit_schema::offset_bits, list));
}

Result<> DirectoryIndex::take_in(const std::function<void(std::uint64_t)>& advance) {
  for (auto file = unread_.begin(); file != unread_.end();) {
    database_->execute("BEGIN IMMEDIATE");
    IndexBatch batch(*database_);
    while (file != unread_.end() && batch.size() < records_per_transaction &&
           !database_->failed()) {
      auto finished = read_into(batch, **file, advance);
      if (!finished) {
        database_->execute("ROLLBACK");
        return pass(finished);
      }
      if (*finished) ++file;
    }
    batch.finish();
    database_->execute("COMMIT");
    if (auto written = status(); !written) return written;
  }
  unread_.clear();
  return {};
}

Result<bool> DirectoryIndex::read_into(IndexBatch& batch, const LogFile& file,
                                       const std::function<void(std::uint64_t)>& advance) {
  auto opened = LineReader::open(file);
  if (!opened) return pass(opened);
  if (!*opened) return true;
  LineReader& lines = **opened;
  Statement(*database_,
            "INSERT INTO files(name, stream, first_seq) SELECT ?1, ?2, ?3 "
            "WHERE NOT EXISTS (SELECT 1 FROM files WHERE name = ?1)")
      .with(file.name, file.stream, file.first_seq)
      .step();
  // Another process may have read on since the survey.
  KnownFile known = known_files("name = " + sql_text(file.name))[file.name];
  lines.seek(known.offset);

  RecordView record;
  std::string last_line;
  std::uint64_t records = 0;
  std::uint64_t unreadable = 0;
  WallTime first = WallTime::max();
  WallTime last = WallTime::min();
  bool finished = false;
  while (batch.size() < records_per_transaction) {
    const auto offset = lines.offset();
    const auto line = lines.next();
    finished = !line || offset >> audit_schema::offset_bits != 0;
    if (finished) break;
    known.last_line_offset = offset;
    last_line = *line;
    if (!record.parse(*line)) {
      ++unreadable;
      continue;
    }
    batch.add(record, (known.id << audit_schema::offset_bits) + static_cast<std::int64_t>(offset));
    first = std::min(first, record.time());
    last = std::max(last, record.time());
    if (++records % records_per_progress_step == 0) {
      advance(lines.offset() - std::exchange(known.offset, lines.offset()));
    }
  }
  advance(lines.offset() - known.offset);
  if (records + unreadable > 0) known.last_line_hash = to_hex(sha256(last_line));
  // One damaged file must not keep the others from being searched.
  if (lines.failure()) ++unreadable;
  Statement(*database_, R"(
      UPDATE files SET size = ?, modified = ?, offset = ?, last_line_offset = ?, last_line_hash = ?,
      records = records + ?, unreadable = unreadable + ?,
      first_time = min(ifnull(first_time, ?8), ?8), last_time = max(ifnull(last_time, ?9), ?9)
      WHERE id = ?10)")
      .with(finished ? file.size : 0, modified_ms(file), lines.offset(), known.last_line_offset,
            known.last_line_hash, records, unreadable, first.time_since_epoch().count(),
            last.time_since_epoch().count(), known.id)
      .step();
  return finished;
}

LineReader* DirectoryIndex::lines_of(std::int64_t file_id) {
  if (const auto open = open_files_.find(file_id); open != open_files_.end()) {
    return open->second.get();
  }
  Statement row(*database_, "SELECT name FROM files WHERE id = ?");
  if (!row.with(file_id).step() || row.text(0).contains('/')) return nullptr;
  auto lines = LineReader::open({.path = directory_ / row.text(0)});
  if (!lines) return nullptr;
  if (open_files_.size() >= open_indexed_files) open_files_.clear();
  return (open_files_[file_id] = std::move(*lines)).get();
}

bool DirectoryIndex::fetch(std::int64_t place, RecordView& record) {
  LineReader* lines = lines_of(place >> audit_schema::offset_bits);
  if (lines == nullptr) return false;
  lines->seek(static_cast<std::uint64_t>(place) % (std::uint64_t{1} << audit_schema::offset_bits));
  const auto line = lines->next();
  return line && record.parse(*line);
}

bool DirectoryIndex::is_live(const std::string& stream) const {
  const auto files = streams_.find(stream);
  return files != streams_.end() && is_being_written(files->second.back());
}

}  // namespace postern
