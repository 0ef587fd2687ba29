// The files of an audit directory, and what their names say.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "proxy/core/result.hpp"
#include "proxy/core/time.hpp"

namespace postern {

inline constexpr std::string_view compressed_log_suffix = ".zst";

struct LogFile {
  std::filesystem::path path;
  std::string name;    // without `.zst`, so compression does not change it
  std::string stream;  // the name again, if that is not one that Postern gives
  std::uint64_t first_seq = 1;
  WallTime begun;  // to the second
  bool compressed = false;
  std::uint64_t size = 0;  // on disk
  WallTime modified;

  bool is_named_by_postern() const { return stream != name; }
};

// `20260301T100000Z-STREAM.jsonl`, and `20260301T110000Z-STREAM-FIRST_SEQ.jsonl` from then on.
std::string log_file_name(WallTime begun, std::string_view stream, std::uint64_t first_seq);

// Each stream's files, in order.
using LogStreams = std::map<std::string, std::vector<LogFile>>;
Result<LogStreams> list_log_streams(const std::filesystem::path& directory);

// A writer marks its open file with a lock, which ends with its process.
void mark_as_being_written(int file);
bool is_being_written(const LogFile& file);

}  // namespace postern
