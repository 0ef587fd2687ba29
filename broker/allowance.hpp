// How much of each credential a session has used. It is kept on disk for a session that outlasts
// the daemon, so that a restart does not refill it. After a takeover two brokers count in that
// file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "proxy/core/json.hpp"
#include "proxy/core/time.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/task.hpp"

namespace postern {

struct Allowance {
  std::optional<WallTime> first_use;
  std::uint64_t uses = 0;
  std::optional<std::string> spent;  // why the session can't have it any more

  // Nothing that either has used is given back.
  void catch_up_with(const Allowance& other);
};
BOOST_DESCRIBE_STRUCT(Allowance, (), (first_use, uses, spent))

using Allowances = std::map<std::string, Allowance>;  // by credential

struct AllowanceFile {
  std::filesystem::path path;
  // If given, a file that lasts as long as the session, and is removed before `path`.
  std::filesystem::path companion;

  // Empty if there is no such file.
  Result<Allowances> load() const;
  // While the descriptor lives, no other broker saves. It serves for one `save`.
  Task<Result<UniqueFd>> lock() const;
  Result<> save(const Allowances& allowances) const;
};

}  // namespace postern
