// One stream of the audit log: numbered, hash-chained JSON lines in files of its own.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/audit/checkpoint.hpp"
#include "proxy/audit/record.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// What becomes of a record that could not be written.
enum class IfUnwritten {
  keep,  // it tells what happened, so it goes out with the next write
  drop,  // it allows something that will now not happen
};

struct DiskRoom {
  std::uint64_t size;
  std::uint64_t free;  // for this process
};

class AuditWriter {
 public:
  // It goes on in a new file once one has `rotate_size` bytes, or is a day old.
  static Result<std::unique_ptr<AuditWriter>> open(const std::filesystem::path& directory,
                                                   std::uint64_t rotate_size = UINT64_MAX);
  AuditWriter(const AuditWriter&) = delete;
  AuditWriter& operator=(const AuditWriter&) = delete;
  // Writes and syncs what is left.
  ~AuditWriter();

  void add(Record record, IfUnwritten fate = IfUnwritten::keep);
  // Writes all that was added, or none of it. It reaches the disk within a second.
  Result<> write();
  bool has_unwritten() const { return !pending_.empty() || lost_ > 0; }
  // Fails if its file has been deleted or its disk is full, without waiting for a write to show it.
  Result<> check();
  // None if the file system gives no sizes.
  std::optional<DiskRoom> room() const;
  // The records that `gap` records stand for, or will.
  std::uint64_t lost_in_all() const { return lost_in_all_; }
  // Its file was found deleted. No write succeeds from then on.
  bool was_removed() const { return !file_.fd; }
  // Says in a `gap` record what went with that file, and takes over what is unwritten.
  void take_over_from(AuditWriter& removed);
  // Goes in ahead of whatever is unwritten. A final one is on the disk when this returns.
  Result<> write_checkpoint(const Checkpoint& checkpoint);

  // For a stream that the ledger does not list, or lists as sealed.
  void remove_if_unused();

  // The last record that was written.
  const ChainPoint& last() const { return last_; }
  std::string file_name() const { return file_.path.filename(); }

 private:
  struct Pending {
    Record record;
    IfUnwritten fate;
  };
  struct File {
    std::filesystem::path path;
    std::shared_ptr<const UniqueFd> fd;
    WallTime begun;
    std::uint64_t first_seq;
    std::size_t size = 0;
    bool torn = false;  // bytes of a failed write lie past `size`
  };
  class Syncer;

  static Result<File> create_file(const std::filesystem::path& directory, std::string_view stream,
                                  std::uint64_t first_seq);
  AuditWriter(std::string stream, File file, UniqueFd directory, std::uint64_t rotate_size);
  void rotate_if_due();
  Result<> write_alone(const Record& record);
  Result<> append_to_file(std::string_view lines);
  Result<> write_lines(std::string_view lines);
  Result<> unless_removed(Result<> outcome);
  void set_aside_unwritten();

  ChainPoint last_;
  File file_;
  std::uint64_t rotate_size_;
  std::unique_ptr<Syncer> syncer_;
  std::vector<Pending> pending_;
  std::uint64_t lost_ = 0;
  std::uint64_t lost_in_all_ = 0;
};

}  // namespace postern
