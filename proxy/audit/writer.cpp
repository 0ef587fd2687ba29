#include "proxy/audit/writer.hpp"

#include <fcntl.h>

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
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"

namespace postern {

// Syncing can take a disk many milliseconds, so it has a thread of its own.
class AuditWriter::Syncer {
 public:
  Syncer(int file, UniqueFd directory)
      : file_(file),
        directory_(std::move(directory)),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void mark_dirty() {
    if (dirty_.exchange(true)) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_one();
  }
  // The error of a sync that failed since the last call, or 0.
  int take_error() { return error_.exchange(0); }

 private:
  void run(const std::stop_token& stop) {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    while (wait_for_writes(stop)) {
      if (::fdatasync(file_) != 0) error_ = errno;
      if (directory_ && ::fsync(directory_.get()) == 0) directory_.reset();
    }
  }

  bool wait_for_writes(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return dirty_.load(); });
    changed_.wait_for(lock, stop, limits::audit_sync_delay, [] { return false; });
    return dirty_.exchange(false);
  }

  int file_;
  UniqueFd directory_;  // until the file's name has been synced
  std::atomic<bool> dirty_ = false;
  std::atomic<int> error_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::jthread thread_;
};

Result<std::unique_ptr<AuditWriter>> AuditWriter::open(const std::filesystem::path& directory) {
  std::string stream = random_id(12);
  std::string started = format_time(wall_now()).substr(0, 19);
  std::erase_if(started, [](char c) { return !is_alnum(c); });
  auto path = directory / fmt::format("{}Z-{}.jsonl", started, stream);

  UniqueFd parent(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!parent) return fail_errno("cannot open the audit directory {}", directory.native());
  UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0640));
  if (!file) return fail_errno("cannot make the audit file {}", path.native());
  mark_as_being_written(file.get());
  return std::unique_ptr<AuditWriter>(
      new AuditWriter(std::move(stream), std::move(path), std::move(file), std::move(parent)));
}

AuditWriter::AuditWriter(std::string stream, std::filesystem::path path, UniqueFd file,
                         UniqueFd directory)
    : stream_(std::move(stream)),
      path_(std::move(path)),
      file_(std::move(file)),
      syncer_(std::make_unique<Syncer>(file_.get(), std::move(directory))) {}

AuditWriter::~AuditWriter() {
  if (auto written = write(); !written) {
    std::fprintf(stderr, "postern: %s\n", written.error().message.c_str());
  }
  if (size_ == 0) ::unlink(path_.c_str());
}

void AuditWriter::add(Record record, IfUnwritten fate) {
  pending_.push_back({std::move(record), fate});
}

Result<> AuditWriter::write() {
  if (!has_unwritten()) return {};
  Link link = last_;
  std::string lines;
  for (const auto& pending : pending_) append_line(pending.record, link, lines);
  if (lost_ > 0) append_line(Record("gap").number("lost", lost_), link, lines);
  if (auto appended = append_to_file(lines); !appended) {
    set_aside_unwritten();
    return fail("cannot write the audit log {}: {}", path_.native(), appended.error().message);
  }
  last_ = std::move(link);
  pending_.clear();
  lost_ = 0;
  return {};
}

void AuditWriter::append_line(const Record& record, Link& link, std::string& lines) const {
  const auto start = lines.size();
  lines.append(R"({"v":)").append(std::to_string(audit_format_version));
  lines.append(R"(,"stream":")").append(stream_);
  lines.append(R"(","seq":)").append(std::to_string(++link.seq)).append(record.members());
  lines.append(R"(,"prev":")").append(link.hash).append(R"("})");
  link.hash = to_hex(sha256(std::string_view(lines).substr(start)));
  lines += '\n';
}

Result<> AuditWriter::append_to_file(std::string_view lines) {
  const auto cut_back = [this] {
    torn_ = ::ftruncate(file_.get(), static_cast<off_t>(size_)) != 0;
  };
  if (torn_) cut_back();
  if (torn_) return fail_errno("it ends in half a record");
  if (const int error = syncer_->take_error(); error != 0) {
    syncer_->mark_dirty();
    return fail("{}", std::generic_category().message(error));
  }
  if (auto written = write_all(file_.get(), lines); !written) {
    cut_back();
    return written;
  }
  size_ += lines.size();
  syncer_->mark_dirty();
  return {};
}

void AuditWriter::set_aside_unwritten() {
  std::erase_if(pending_, [](const Pending& pending) { return pending.fate == IfUnwritten::drop; });
  while (pending_.size() > limits::unwritten_audit_records) {
    pending_.pop_back();
    ++lost_;
  }
}

}  // namespace postern
