#include "proxy/session/audit_log.hpp"

#include "proxy/core/log_line.hpp"
#include "proxy/ipc/notary_messages.hpp"
#include "proxy/session/figures.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds sealing_time{5};
constexpr std::chrono::seconds audit_watch_interval{1};

std::unexpected<Refusal> refuse_unlogged() {
  return refuse(Reason::audit_unavailable,
                "the audit log can't be written, and nothing may leave unlogged");
}

Task<Result<std::unique_ptr<AuditWriter>>> open_listed_stream(std::filesystem::path directory,
                                                              std::uint64_t rotate_size,
                                                              Channel& broker,
                                                              std::string replaces) {
  auto writer = AuditWriter::open(directory, rotate_size);
  if (!writer) co_return pass(writer);
  const OpenAuditStream opening{(*writer)->last().stream, (*writer)->file_name(),
                                std::move(replaces)};
  auto listed = co_await broker.call(opening);
  if (listed) co_return std::move(writer);
  (*writer)->remove_if_unused();
  co_return pass(listed);
}

}  // namespace

Task<Result<std::unique_ptr<AuditLog>>> AuditLog::open(std::filesystem::path directory,
                                                       AuditSettings settings, Channel& broker) {
  auto writer = co_await open_listed_stream(directory, settings.rotate_size, broker, "");
  if (!writer) co_return pass(writer);
  co_return std::make_unique<AuditLog>(std::move(directory), std::move(*writer), settings, broker);
}

AuditLog::AuditLog(std::filesystem::path directory, std::unique_ptr<AuditWriter> writer,
                   const AuditSettings& settings, Channel& broker)
    : directory_(std::move(directory)),
      writer_(std::move(writer)),
      settings_(settings),
      broker_(broker),
      signed_file_(writer_->file_name()) {
  chores_.spawn(keep_signed());
  chores_.spawn(keep_watch());
}

void AuditLog::add(Record record) {
  writer_->add(std::move(record));
  flusher_.schedule();
}

Task<Verdict<>> AuditLog::commit(Record record) {
  if (failing_ && !writer_->check()) co_return refuse_unlogged();
  Commit commit;
  commits_.push_back(commit);
  writer_->add(std::move(record), IfUnwritten::drop);
  flusher_.schedule();
  while (!commit.written) co_await commit.settled;
  if (*commit.written) co_return {};
  co_return refuse_unlogged();
}

Verdict<> AuditLog::check() const {
  if (failing_) return refuse_unlogged();
  return {};
}

Result<> AuditLog::flush() {
  if (!writer_->has_unwritten()) return {};
  auto written = writer_->write();
  for (; !commits_.empty(); commits_.pop_front()) {
    commits_.front().written = written.has_value();
    commits_.front().settled.notify();
  }
  if (written && !std::exchange(has_unsigned_, true)) written_.notify();
  // A few records may still fit into the last block on a full disk.
  note_outcome(written && failing_ ? writer_->check() : written);
  return written;
}

void AuditLog::note_outcome(const Result<>& written) {
  if (std::exchange(failing_, !written) == !written) return;
  if (written) return log_line("the audit log can be written again");
  ++figures_of_thread().audit_outages;
  log_line(written.error().message + "; no traffic passes until it can be written");
  on_failure_();
}

// One that fails is asked for again. The cause is a full disk or a dead broker, and each of those
// is reported where it is noticed.
Task<> AuditLog::keep_signed() {
  while (true) {
    while (!has_unsigned_) co_await written_;
    co_await sleep_for(settings_.checkpoint_interval);
    has_unsigned_ = false;
    const auto written = co_await write_checkpoint(false);
    if (!written) has_unsigned_ = true;
  }
}

Task<Result<>> AuditLog::write_checkpoint(bool final) {
  const auto file = writer_->file_name();
  const SignCheckpoint request{writer_->last(), final, std::exchange(signed_file_, file) != file};
  auto checkpoint = co_await broker_.call(request);
  if (!checkpoint) co_return pass(checkpoint);
  co_return writer_->write_checkpoint(*checkpoint);
}

Task<Result<>> AuditLog::write_seal() {
  auto flushed = flush();
  if (writer_->was_removed()) flushed = co_await replace_removed_stream();
  if (!flushed) co_return flushed;
  if (writer_->last().seq > 0) {
    auto written = co_await write_checkpoint(true);
    if (!written) co_return written;
  }
  const SealAuditStream request{writer_->last()};
  auto sealed = co_await broker_.call(request);
  if (!sealed) co_return pass(sealed);
  writer_->remove_if_unused();
  co_return {};
}

Task<> AuditLog::seal() {
  chores_.cancel();
  const auto sealed = co_await within(sealing_time, write_seal());
  if ((sealed && *sealed) || writer_->last().seq == 0) co_return;
  log_line("the audit log was not sealed: " +
           (sealed ? sealed->error().message : "the broker did not answer"));
}

// While records wait, only writing them shows that the fault is over.
void AuditLog::look_at_disk() {
  const auto usable = writer_->check();
  if (!usable || !writer_->has_unwritten()) note_outcome(usable);
}

// An open flow may go on for long without a record, so a failed write is not waited for.
Task<> AuditLog::keep_watch() {
  for (bool reported = false;;) {
    co_await sleep_for(audit_watch_interval);
    look_at_disk();
    if (failing_) {
      flusher_.schedule();
      on_failure_();  // for a flow whose record took the last of the room
    }
    if (!writer_->was_removed()) continue;
    const auto replaced = co_await replace_removed_stream();
    // The proxy is confined to the directory that it started with, and can't use a new one.
    if (writer_->was_removed() && !reported) {
      log_line(replaced.error().message + "; if the directory was removed, restart Postern");
    }
    reported = writer_->was_removed();
  }
}

// A new stream, since the rest of the old one could not be verified.
Task<Result<>> AuditLog::replace_removed_stream() {
  auto fresh = co_await open_listed_stream(directory_, settings_.rotate_size, broker_,
                                           writer_->last().stream);
  if (!fresh) co_return pass(fresh);
  (*fresh)->take_over_from(*writer_);
  writer_ = std::move(*fresh);
  signed_file_ = writer_->file_name();
  co_return flush();
}

}  // namespace postern
