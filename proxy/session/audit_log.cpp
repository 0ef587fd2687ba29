#include "proxy/session/audit_log.hpp"

namespace postern {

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
    std::fputs("postern: the audit log can be written again\n", stderr);
  } else if (!failing_ && !written) {
    const auto line =
        fmt::format("postern: {}; traffic is refused until it can\n", written.error().message);
    std::fputs(line.c_str(), stderr);
  }
  failing_ = !written;
  if (failing_ && retry_.size() == 0) retry_.spawn(retry_until_written());
  return written;
}

Task<> AuditLog::retry_until_written() {
  while (failing_) {
    co_await sleep_for(std::chrono::seconds(1));
    flusher_.schedule();
  }
}

}  // namespace postern
