#pragma once

#include "proxy/audit/settings.hpp"
#include "proxy/audit/writer.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/io/channel.hpp"

namespace postern {

// One loop's audit stream. The records of a turn go out in one write, at its end.
class AuditLog {
 public:
  // Makes a stream, and has the broker list it and sign its checkpoints.
  static Task<Result<std::unique_ptr<AuditLog>>> open(std::filesystem::path directory,
                                                      AuditSettings settings, Channel& broker);
  AuditLog(std::filesystem::path directory, std::unique_ptr<AuditWriter> writer,
           const AuditSettings& settings, Channel& broker);
  // Ends the stream with a final checkpoint. Nothing may be added from then on.
  Task<> seal();

  const AuditSettings& settings() const { return settings_; }

  // For what has happened. If the log can't be written, it goes out once it can.
  void add(Record record);
  // For what is about to happen, and must not unless this succeeds.
  Task<Verdict<>> commit(Record record);
  // Writes what has been added, now.
  Result<> flush();

  // Refuses while the log can't be written. Meanwhile no flow may go on.
  Verdict<> check() const;
  // Has `check` follow a disk that has filled or emptied with nothing written meanwhile.
  void look_at_disk();
  const AuditWriter& writer() const { return *writer_; }
  // Called when `check` begins to refuse, and each second from then on.
  void on_failure(std::function<void()> listener) { on_failure_ = std::move(listener); }

 private:
  struct Commit : detail::ListHook {
    std::optional<bool> written;
    Signal settled;
  };
  void note_outcome(const Result<>& written);
  Task<> keep_watch();
  Task<Result<>> replace_removed_stream();
  Task<> keep_signed();
  Task<Result<>> write_checkpoint(bool final);
  Task<Result<>> write_seal();

  std::filesystem::path directory_;
  std::unique_ptr<AuditWriter> writer_;
  AuditSettings settings_;
  Channel& broker_;
  std::string signed_file_;
  bool has_unsigned_ = false;
  Signal written_;
  detail::HookList<Commit> commits_;
  EndOfTurn flusher_{[this] { std::ignore = flush(); }};
  bool failing_ = false;
  std::function<void()> on_failure_ = [] {};
  Jobs chores_;
};

}  // namespace postern
