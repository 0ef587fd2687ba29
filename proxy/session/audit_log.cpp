#include "proxy/session/audit_log.hpp"

#include "proxy/core/log_line.hpp"
#include "proxy/session/notary_messages.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds sealing_time{5};

}  // namespace

Task<Result<std::unique_ptr<AuditLog>>> AuditLog::open(std::filesystem::path directory,
                                                       AuditSettings settings, Channel& broker) {
  auto writer = AuditWriter::open(directory, settings.rotate_size);
  if (!writer) co_return pass(writer);
  const OpenAuditStream opening{(*writer)->last().stream, (*writer)->file_name()};
  auto listed = co_await broker.call(opening);
  if (listed) co_return std::make_unique<AuditLog>(std::move(*writer), settings, broker);
  (*writer)->remove_if_unused();
  co_return pass(listed);
}

AuditLog::AuditLog(std::unique_ptr<AuditWriter> writer, const AuditSettings& settings,
                   Channel& broker)
    : writer_(std::move(writer)),
      settings_(settings),
      broker_(broker),
      signed_file_(writer_->file_name()) {
  signing_.spawn(keep_signed());
}

void AuditLog::add(Record record) {
  writer_->add(std::move(record));
  flusher_.schedule();
}

Task<Verdict<>> AuditLog::commit(Record record) {
  Commit commit;
  commits_.push_back(commit);
  writer_->add(std::move(record), IfUnwritten::drop);
  flusher_.schedule();
  while (!commit.written) co_await commit.settled;
  if (*commit.written) co_return {};
  co_return refuse(Reason::audit_unavailable,
                   "the audit log can't be written, and nothing may leave unlogged");
}

Result<> AuditLog::flush() {
  if (!writer_->has_unwritten()) return {};
  auto written = writer_->write();
  for (; !commits_.empty(); commits_.pop_front()) {
    commits_.front().written = written.has_value();
    commits_.front().settled.notify();
  }
  if (failing_ && written) {
    log_line("the audit log can be written again");
  } else if (!failing_ && !written) {
    log_line(written.error().message + "; traffic is refused until it can");
  }
  if (written && !std::exchange(has_unsigned_, true)) written_.notify();
  failing_ = !written;
  if (failing_ && retry_.size() == 0) retry_.spawn(retry_until_written());
  return written;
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
  if (auto flushed = flush(); !flushed) co_return flushed;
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
  signing_.cancel();
  const auto sealed = co_await within(sealing_time, write_seal());
  if ((sealed && *sealed) || writer_->last().seq == 0) co_return;
  log_line("the audit log was not sealed: " +
           (sealed ? sealed->error().message : "the broker did not answer"));
}

Task<> AuditLog::retry_until_written() {
  while (failing_) {
    co_await sleep_for(std::chrono::seconds(1));
    flusher_.schedule();
  }
}

}  // namespace postern
