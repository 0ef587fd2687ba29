#include "sandbox-glue/workspace/exposure.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

std::optional<Directory::Identity> identity_behind(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return Directory::Identity(status.st_dev, status.st_ino);
}

// Those below this one that have other mounts. None can leave, since the sandbox has its own init.
std::vector<Path> sandboxed_processes() {
  std::multimap<std::string, std::string> children;
  for (const auto& entry : list("/proc")) {
    if (!is_digit(entry.name.front())) continue;
    const auto status = read_file(Path("/proc") / entry.name / "stat").value_or("");
    // After the name come the state and the parent.
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    if (fields.size() > 2) children.emplace(fields[2], entry.name);
  }
  const auto own_mounts = identity_behind("/proc/self/ns/mnt");
  const auto own_processes = identity_behind("/proc/self/ns/pid");
  std::vector<Path> found;
  for (std::vector<std::string> parents{std::to_string(::getpid())}; !parents.empty();) {
    const auto [first, last] = children.equal_range(parents.back());
    parents.pop_back();
    for (auto child = first; child != last; ++child) {
      const Path process = Path("/proc") / child->second;
      parents.push_back(child->second);
      if (identity_behind(process / "ns/mnt") != own_mounts &&
          identity_behind(process / "ns/pid") != own_processes) {
        found.push_back(process);
      }
    }
    children.erase(first, last);
  }
  return found;
}

}  // namespace

bool is_within_reach(const Path& place) {
  const auto file = identity_behind(place);
  return file && std::ranges::any_of(sandboxed_processes(), [&](const Path& process) {
           return identity_behind(process / "root" / place.relative_path()) == file ||
                  std::ranges::any_of(list(process / "fd"), [&](const Listed& descriptor) {
                    return identity_behind(process / "fd" / descriptor.name) == file;
                  });
         });
}

}  // namespace postern::view
