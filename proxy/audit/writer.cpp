#include "proxy/audit/writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "proxy/audit/log_files.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern {
namespace {

// Retention by age can remove only whole files.
constexpr std::chrono::hours longest_file_life{24};
constexpr std::size_t usual_line_bytes = 500;

void append_chained_line(const Record& record, ChainPoint& link, std::string& lines) {
  const auto start = lines.size();
  append_all(lines, {R"({"v":)", std::to_string(audit_format_version), R"(,"stream":")",
                     link.stream, R"(","seq":)", std::to_string(++link.seq), record.members(),
                     R"(,"prev":")", link.hash, R"("})"});
  link.hash = to_hex(sha256(std::string_view(lines).substr(start)));
  lines += '\n';
}

bool has_no_name(int file) {
  struct stat status{};
  return ::fstat(file, &status) == 0 && status.st_nlink == 0;
}

}  // namespace

// Syncing can take a disk many milliseconds, so it has a thread of its own.
class AuditWriter::Syncer {
 public:
  using Files = std::vector<std::shared_ptr<const UniqueFd>>;

  Syncer(std::shared_ptr<const UniqueFd> file, UniqueFd directory)
      : files_{std::move(file)},
        directory_(std::move(directory)),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void mark_dirty() {
    if (dirty_.exchange(true)) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_one();
  }
  // The file before it is synced once more, and closed.
  void go_on_with(std::shared_ptr<const UniqueFd> file) {
    const std::lock_guard lock(mutex_);
    files_.push_back(std::move(file));
    has_new_name_ = true;
    dirty_ = true;
    changed_.notify_one();
  }
  // Syncs what is left, and nothing after that.
  void finish() {
    thread_.request_stop();
    if (thread_.joinable()) thread_.join();
  }
  // The error of a sync that failed since the last call, or 0.
  int take_error() { return error_.exchange(0); }

 private:
  void run(const std::stop_token& stop) {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return dirty_.load(); })) {
      changed_.wait_for(lock, stop, limits::audit_sync_delay, [this] { return files_.size() > 1; });
      dirty_ = false;
      const Files files = std::exchange(files_, Files{files_.back()});
      const bool has_new_name = std::exchange(has_new_name_, false);
      lock.unlock();
      for (const auto& file : files) {
        if (::fdatasync(file->get()) != 0) error_ = errno;
      }
      const bool name_is_unsynced = has_new_name && ::fsync(directory_.get()) != 0;
      lock.lock();
      has_new_name_ = has_new_name_ || name_is_unsynced;
    }
  }

  Files files_;
  UniqueFd directory_;
  bool has_new_name_ = true;
  std::atomic<bool> dirty_ = false;
  std::atomic<int> error_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::jthread thread_;
};

Result<AuditWriter::File> AuditWriter::create_file(const std::filesystem::path& directory,
                                                   std::string_view stream,
                                                   std::uint64_t first_seq) {
  const auto now = wall_now();
  auto path = directory / log_file_name(now, stream, first_seq);
  UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0640));
  if (!file) return fail_errno("cannot make the audit file {}", path.native());
  mark_as_being_written(file.get());
  return File{std::move(path), std::make_shared<const UniqueFd>(std::move(file)), now, first_seq};
}

Result<std::unique_ptr<AuditWriter>> AuditWriter::open(const std::filesystem::path& directory,
                                                       std::uint64_t rotate_size) {
  UniqueFd parent(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!parent) return fail_errno("cannot open the audit directory {}", directory.native());
  std::string stream = random_id(12);
  auto file = create_file(directory, stream, 1);
  if (!file) return pass(file);
  return std::unique_ptr<AuditWriter>(
      new AuditWriter(std::move(stream), std::move(*file), std::move(parent), rotate_size));
}

AuditWriter::AuditWriter(std::string stream, File file, UniqueFd directory,
                         std::uint64_t rotate_size)
    : last_{std::move(stream)},
      file_(std::move(file)),
      rotate_size_(rotate_size),
      syncer_(std::make_unique<Syncer>(file_.fd, std::move(directory))) {}

AuditWriter::~AuditWriter() {
  if (auto written = write(); !written) log_line(written.error().message);
}

void AuditWriter::add(Record record, IfUnwritten fate) {
  pending_.push_back({std::move(record), fate});
}

void AuditWriter::take_over_from(AuditWriter& removed) {
  const auto gone = removed.last_.seq + 1 - removed.file_.first_seq;
  lost_in_all_ = removed.lost_in_all_ + gone;
  add(Record("gap").number("lost", gone).text("removed_file", removed.file_name()));
  std::ranges::move(std::exchange(removed.pending_, {}), std::back_inserter(pending_));
  lost_ = std::exchange(removed.lost_, 0);
}

Result<> AuditWriter::write() {
  if (!has_unwritten()) return {};
  rotate_if_due();
  ChainPoint link = last_;
  std::string lines;
  lines.reserve(pending_.size() * usual_line_bytes);
  for (const auto& pending : pending_) append_chained_line(pending.record, link, lines);
  if (lost_ > 0) append_chained_line(Record("gap").number("lost", lost_), link, lines);
  if (auto appended = append_to_file(lines); !appended) {
    set_aside_unwritten();
    return appended;
  }
  last_ = std::move(link);
  pending_.clear();
  lost_ = 0;
  return {};
}

Result<> AuditWriter::write_checkpoint(const Checkpoint& checkpoint) {
  const auto lag = last_.seq - checkpoint.point.seq;
  if (checkpoint.point.stream != last_.stream || lag + 1 >= checkpoint_reach ||
      (checkpoint.final && lag > 0)) {
    return fail("the audit log has gone on too far since its checkpoint was asked for");
  }
  if (auto written = write_alone(checkpoint.record()); !written || !checkpoint.final)
    return written;
  syncer_->finish();
  if (const int error = syncer_->take_error(); error != 0) {
    return fail("cannot sync the audit log {}: {}", file_.path.native(),
                std::generic_category().message(error));
  }
  return {};
}

// If it can't be done now, the old file grows until it can.
void AuditWriter::rotate_if_due() {
  if (file_.size == 0 || was_removed() ||
      (file_.size < rotate_size_ && wall_now() < file_.begun + longest_file_life))
    return;
  auto next = create_file(file_.path.parent_path(), last_.stream, last_.seq + 2);
  if (!next) return;
  if (!write_alone(Record("rotate").text("next", next->path.filename().native()))) {
    ::unlink(next->path.c_str());
    return;
  }
  file_ = std::move(*next);
  syncer_->go_on_with(file_.fd);
}

Result<> AuditWriter::write_alone(const Record& record) {
  ChainPoint link = last_;
  std::string line;
  append_chained_line(record, link, line);
  auto appended = append_to_file(line);
  if (appended) last_ = std::move(link);
  return appended;
}

// Some file systems keep their last blocks for root.
std::optional<DiskRoom> AuditWriter::room() const {
  struct statfs disk{};
  if (was_removed() || ::fstatfs(file_.fd->get(), &disk) != 0 || disk.f_blocks == 0) return {};
  const auto block = static_cast<std::uint64_t>(disk.f_frsize > 0 ? disk.f_frsize : disk.f_bsize);
  return DiskRoom{disk.f_blocks * block, (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * block};
}

Result<> AuditWriter::check() {
  const auto disk = room();
  if (!disk || disk->free > 0) return unless_removed({});
  return unless_removed(fail("{}", std::generic_category().message(ENOSPC)));
}

Result<> AuditWriter::append_to_file(std::string_view lines) {
  return unless_removed(was_removed() ? Result<>() : write_lines(lines));
}

// The kernel takes writes to a deleted file. Closing it gives its room back to the disk.
Result<> AuditWriter::unless_removed(Result<> outcome) {
  if (!was_removed() && has_no_name(file_.fd->get())) {
    syncer_.reset();
    file_.fd.reset();
  }
  if (was_removed()) outcome = fail("it has been removed");
  if (outcome) return {};
  return fail("cannot write the audit log {}: {}", file_.path.native(), outcome.error().message);
}

Result<> AuditWriter::write_lines(std::string_view lines) {
  const auto cut_back = [this] {
    file_.torn = ::ftruncate(file_.fd->get(), static_cast<off_t>(file_.size)) != 0;
  };
  if (file_.torn) cut_back();
  if (file_.torn) return fail_errno("it ends in half a record");
  if (const int error = syncer_->take_error(); error != 0) {
    syncer_->mark_dirty();
    return fail("{}", std::generic_category().message(error));
  }
  if (auto written = write_all(file_.fd->get(), lines); !written) {
    cut_back();
    return written;
  }
  file_.size += lines.size();
  syncer_->mark_dirty();
  return {};
}

void AuditWriter::set_aside_unwritten() {
  std::erase_if(pending_, [](const Pending& pending) { return pending.fate == IfUnwritten::drop; });
  while (pending_.size() > limits::unwritten_audit_records) {
    pending_.pop_back();
    ++lost_;
    ++lost_in_all_;
  }
}

void AuditWriter::remove_if_unused() {
  if (last_.seq == 0) ::unlink(file_.path.c_str());
}

}  // namespace postern
