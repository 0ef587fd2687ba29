// One directory's index: keeping it up to date, and fetching the lines that it points to.
#pragma once

#include "app/audit/index/database.hpp"
#include "app/audit/index/index.hpp"

namespace postern {

class IndexBatch;

class DirectoryIndex {
 public:
  static Result<std::unique_ptr<DirectoryIndex>> open(const std::filesystem::path& directory,
                                                      AuditIndex::Start start);

  // Lists the files, and gives the number of bytes that `take_in` will have to read.
  Result<std::uint64_t> survey();
  // `advance` hears of the bytes that have been read since its last call.
  Result<> take_in(const std::function<void(std::uint64_t)>& advance);

  Database& database() { return *database_; }
  // The database's failure, if any, in words for the user.
  Result<> status();
  // False if the line is no longer there. The record is valid until the next call.
  bool fetch(std::int64_t place, RecordView& record);
  bool is_live(const std::string& stream) const;

 private:
  struct KnownFile {
    std::int64_t id;
    std::uint64_t size;
    std::int64_t modified;
    std::uint64_t offset;
    std::uint64_t last_line_offset;
    std::string last_line_hash;
  };

  explicit DirectoryIndex(std::filesystem::path directory) : directory_(std::move(directory)) {}
  void connect(const std::filesystem::path& path);
  void remove_index_files() const;
  void clear();
  std::map<std::string, KnownFile> known_files(std::string_view condition = "1");
  static bool only_grew(const LogFile& file, const KnownFile& known);
  void drop_files(const std::map<std::string, KnownFile>& files);
  // True once the file has been read to its end.
  Result<bool> read_into(IndexBatch& batch, const LogFile& file,
                         const std::function<void(std::uint64_t)>& advance);
  LineReader* lines_of(std::int64_t file_id);

  std::filesystem::path directory_;
  std::unique_ptr<Database> database_;
  LogStreams streams_;
  std::vector<const LogFile*> unread_;
  std::map<std::int64_t, std::unique_ptr<LineReader>> open_files_;
};

}  // namespace postern
