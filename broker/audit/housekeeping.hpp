// Retention and compression of an audit directory.
#pragma once

#include <stop_token>

#include "broker/audit/keys.hpp"
#include "proxy/audit/settings.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

struct Housekeeping {
  std::uint64_t files_removed = 0;
  std::uint64_t bytes_removed = 0;
  std::uint64_t files_compressed = 0;
  bool put_off = false;  // the directory was being verified or tidied
};

// It touches only the streams that the ledgers of the key directory's keys list. A stop cuts the
// compression short, and the next call goes on with it.
Result<Housekeeping> tidy_audit_directory(const std::filesystem::path& directory,
                                          const std::filesystem::path& key_directory,
                                          const AuditSettings& settings,
                                          const std::stop_token& stop = {});

// How long ago any process last tidied the directory.
std::chrono::milliseconds time_since_tidying(const std::filesystem::path& directory);

// No file is removed or compressed while the descriptor lives. It waits for what has begun.
UniqueFd hold_off_housekeeping(const std::filesystem::path& directory);

}  // namespace postern
