// The records of one or more audit directories, merged by time, straight from their files.
//
//   auto reader = AuditReader::open({directory});
//   while (const RecordView* record = reader->next()) use(*record);
//
// To follow the log, call `refresh` now and then and read on.
#pragma once

#include <memory>

#include "broker/audit/line_reader.hpp"
#include "proxy/audit/record_view.hpp"

namespace postern {

using AuditDirectories = std::vector<std::filesystem::path>;

struct StreamPosition {
  std::uint64_t file = 0;    // its first `seq`
  std::uint64_t offset = 0;  // of the next line
  bool operator==(const StreamPosition&) const = default;
};
// By stream. One that is not named is read from its start.
using LogPosition = std::map<std::string, StreamPosition>;

class AuditReader {
 public:
  static Result<AuditReader> open(AuditDirectories directories, const LogPosition& from = {});

  // Valid until the next call. Null once all that is known has been read.
  const RecordView* next();
  // Looks for new files and lines. It costs a `stat` for each file.
  Result<> refresh();
  // Just past the last record that `next` gave.
  LogPosition position() const;

  // What `next` has passed over since the last call: lines that are no records, and files that
  // can't be read. Tell the user.
  std::vector<Error> take_problems() { return std::exchange(problems_, {}); }

 private:
  struct Source {
    std::vector<LogFile> files;
    StreamPosition position;
    std::unique_ptr<LineReader> lines;
    RecordView record;
    bool has_record = false;
    bool queued = false;
    bool listed = false;
    // The first `seq` and the size of the last file, when that was last queued.
    std::pair<std::uint64_t, std::uint64_t> seen;
    std::uint64_t last_reported_file = 0;
  };

  explicit AuditReader(AuditDirectories directories) : directories_(std::move(directories)) {}
  void enqueue(Source& source, WallTime time);
  bool open_file(Source& source);
  bool advance(Source& source);

  AuditDirectories directories_;
  std::map<std::string, Source> sources_;
  // By the time of the next record. A source that is not open yet stands at the time when its file
  // was begun, so only streams that overlap are open together.
  std::multimap<WallTime, Source*> queue_;
  Source* given_ = nullptr;
  std::vector<Error> problems_;
};

}  // namespace postern
