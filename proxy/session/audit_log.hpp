#pragma once

#include "proxy/audit/writer.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/net/loop.hpp"

namespace postern {

// One loop's audit stream. The records of a turn go out in one write, at its end.
class AuditLog {
 public:
  explicit AuditLog(std::unique_ptr<AuditWriter> writer) : writer_(std::move(writer)) {}

  // For what has happened. If the log can't be written, it goes out once it can.
  void add(Record record);
  // For what is about to happen, and must not unless this succeeds.
  Task<Verdict<>> commit(Record record);
  // Writes what has been added, now.
  Result<> flush();

 private:
  struct Commit : detail::ListHook {
    std::optional<bool> written;
    Signal settled;
  };
  Task<> retry_until_written();

  std::unique_ptr<AuditWriter> writer_;
  detail::HookList<Commit> commits_;
  EndOfTurn flusher_{[this] { std::ignore = flush(); }};
  bool failing_ = false;
  Jobs retry_;
};

}  // namespace postern
