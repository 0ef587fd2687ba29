#include "app/children/memory_bound.hpp"

#include <unistd.h>

#include <algorithm>
#include <limits>

#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr auto no_cgroup_limit = std::numeric_limits<std::uint64_t>::max();

// A group is bound by those above it too. In a container only the top of its path may exist.
std::uint64_t lowest_cgroup_limit(const std::filesystem::path& mount, std::filesystem::path group,
                                  std::string_view file) {
  auto lowest = no_cgroup_limit;
  for (group = group.relative_path();; group = group.parent_path()) {
    const auto text = read_file(mount / group / file).value_or("");
    lowest = std::min(lowest, parse_integer<std::uint64_t>(trim(text)).value_or(lowest));
    if (group.empty()) return lowest;
  }
}

std::uint64_t cgroup_memory_limit() {
  auto lowest = no_cgroup_limit;
  const auto groups = read_file("/proc/self/cgroup").value_or("");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');  // a number, the controllers, and a path
    if (fields.size() < 3) continue;
    const auto group = line.substr(fields[0].size() + fields[1].size() + 2);
    if (fields[1].empty()) {
      lowest = std::min({lowest, lowest_cgroup_limit("/sys/fs/cgroup", group, "memory.max"),
                         lowest_cgroup_limit("/sys/fs/cgroup", group, "memory.high")});
    } else if (fields[1].contains("memory")) {
      lowest = std::min(
          lowest, lowest_cgroup_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return lowest;
}

}  // namespace

std::uint64_t default_daemon_memory(std::uint64_t session_memory) {
  const auto machine = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) *
                       static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  // A session that is alone gets three quarters, and should meet its own limit first.
  const auto wanted = std::max(machine / 4, std::min(machine, session_memory) / 2 * 3);
  return std::max<std::uint64_t>(limits::least_daemon_memory,
                                 std::min({wanted, machine / 2, cgroup_memory_limit() / 2}));
}

}  // namespace postern
