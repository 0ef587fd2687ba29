// One stream of the audit log: numbered, hash-chained JSON lines in a file of its own.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "proxy/audit/record.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// What becomes of a record that could not be written.
enum class IfUnwritten {
  keep,  // it tells what happened, so it goes out with the next write
  drop,  // it allows something that will now not happen
};

class AuditWriter {
 public:
  static Result<std::unique_ptr<AuditWriter>> open(const std::filesystem::path& directory);
  AuditWriter(const AuditWriter&) = delete;
  AuditWriter& operator=(const AuditWriter&) = delete;
  // Writes and syncs what is left.
  ~AuditWriter();

  void add(Record record, IfUnwritten fate = IfUnwritten::keep);
  // Writes all that was added, or none of it. It reaches the disk within a second.
  Result<> write();
  bool has_unwritten() const { return !pending_.empty() || lost_ > 0; }

 private:
  struct Pending {
    Record record;
    IfUnwritten fate;
  };
  struct Link {
    std::uint64_t seq = 0;
    std::string hash = std::string(64, '0');
  };
  class Syncer;

  AuditWriter(std::string stream, std::filesystem::path path, UniqueFd file, UniqueFd directory);
  void append_line(const Record& record, Link& link, std::string& lines) const;
  Result<> append_to_file(std::string_view lines);
  void set_aside_unwritten();

  std::string stream_;
  std::filesystem::path path_;
  UniqueFd file_;
  std::unique_ptr<Syncer> syncer_;
  std::size_t size_ = 0;
  bool torn_ = false;  // bytes of a failed write lie past `size_`
  Link last_;
  std::vector<Pending> pending_;
  std::uint64_t lost_ = 0;
};

}  // namespace postern
