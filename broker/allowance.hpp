// How much of each credential a session has used. It is kept on disk for a session that outlasts
// the daemon, so that a restart does not refill it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "proxy/core/json.hpp"
#include "proxy/core/time.hpp"

namespace postern {

struct Allowance {
  std::optional<WallTime> first_use;
  std::uint64_t uses = 0;
  std::optional<std::string> spent;  // why the session can't have it any more
};
BOOST_DESCRIBE_STRUCT(Allowance, (), (first_use, uses, spent))

using Allowances = std::map<std::string, Allowance>;  // by credential

// Empty if there is no such file.
Result<Allowances> load_allowances(const std::filesystem::path& path);
Result<> save_allowances(const std::filesystem::path& path, const Allowances& allowances);

}  // namespace postern
