#include "sandbox-glue/agent/sources.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/view/grants.hpp"

namespace postern::view {
namespace {

constexpr std::array keys_in_home{
    ".ssh",    ".aws",           ".gnupg",          ".kube",
    ".docker", ".azure",         ".netrc",          ".git-credentials",
    ".npmrc",  ".pypirc",        ".password-store", ".local/share/keyrings",
    ".pki",    ".config/gcloud", ".config/gh",      ".config/postern",
    ".mozilla"};
constexpr std::array system_places{"/proc", "/sys", "/dev", "/run", "/etc"};
constexpr auto login_file_names =
    std::to_array<std::string_view>({".credentials.json", "auth.json", ".claude.json", ".git"});

std::vector<Path> writable_in(const SetupSurroundings& around, const Path& home) {
  std::vector<Path> places{resolve(around.working_directory).path};
  places.reserve(1 + around.write.size());
  for (const auto& path : around.write) {
    places.push_back(resolve(anchored(path.native(), around.working_directory, home)).path);
  }
  return places;
}

}  // namespace

SetupSources::SetupSources(const AgentSetup& setup, const SetupSurroundings& around)
    : setup_(setup),
      home_(find_home(around.host).path),
      written_(around.state_directory, writable_in(around, home_)) {
  if (const auto named = value_of(around.host, setup.variable); !named.empty()) {
    moved_to_ = tidy(anchored(named, around.working_directory, home_));
  }
  private_.assign(system_places.begin(), system_places.end());
  private_.push_back(resolve(around.state_directory).path);
  for (const char* path : keys_in_home) private_.push_back(resolve(home_ / path).path);
  for (const auto& path : setup.never) secret_.push_back(resolve(outside(path)).path);
  for (const auto& file : around.secret_files) secret_.push_back(resolve(file).path);
  for (std::string_view glob : around.hide) {
    while (glob.ends_with('/')) glob.remove_suffix(1);
    const Path path = glob.contains('/') ? tidy(anchored(glob, around.working_directory, home_))
                                         : "**" / Path(glob);
    hidden_.push_back((path / "**").native());
  }
}

Path SetupSources::outside(const std::string& path) const {
  if (moved_to_.empty()) return home_ / path;
  if (is_among(setup_.moved, path)) return moved_to_ / path;
  if (!contains(setup_.folder, path)) return home_ / path;
  return tidy(moved_to_ / Path(path).lexically_relative(setup_.folder));
}

std::string SetupSources::inside(const std::string& path) const {
  return !moved_to_.empty() && is_among(setup_.moved, path) ? setup_.folder + "/" + path : path;
}

std::vector<std::string> SetupSources::expand(const std::string& path) const {
  if (!path.contains('*')) return {path};
  const Path glob = path;
  std::vector<std::string> paths;
  for (const auto& entry : list(outside(glob.parent_path()))) {
    if (glob_matches(glob.filename().native(), entry.name)) {
      paths.push_back(glob.parent_path() / entry.name);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

bool SetupSources::is_hidden(const Path& path) const {
  return std::ranges::any_of(
      hidden_, [&path](const std::string& glob) { return glob_matches(glob, path.native()); });
}

bool SetupSources::is_withheld(const Path& place) const {
  const auto holds_it = [&place](const Path& other) { return contains(other, place); };
  return std::ranges::any_of(private_, holds_it) || std::ranges::any_of(secret_, holds_it) ||
         is_hidden(place);
}

Result<Path> SetupSources::follow(const Path& path, const Path& top) const {
  const Resolved resolved = resolve(path);
  const Path& place = resolved.path;
  for (const Link& link : resolved.links) {
    const auto written = written_.around(link.place);
    if (!written || contains(top, place) ||
        (contains(*written, place) && place.extension() == ".md" && is_file(place))) {
      continue;
    }
    return fail("a sandbox could have made the link {}", shown(link.place));
  }
  const auto lies_in_it = [&place](const Path& other) { return contains(place, other); };
  const auto is_login = [&path](const Path& part) {
    return part != path.filename() && is_among(login_file_names, part.native());
  };
  if (is_withheld(place) || std::ranges::any_of(private_, lies_in_it) ||
      lies_in_it(resolve(outside(setup_.folder)).path) || std::ranges::any_of(place, is_login)) {
    return fail("{} is kept from sandboxes", shown(place));
  }
  return place;
}

Result<std::string> read_place(const Path& place, std::size_t limit) {
  const UniqueFd file(
      ::open(place.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return fail_errno("it can't be read");
  std::error_code ignored;
  const auto opened =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), ignored);
  // An editor may have replaced it meanwhile.
  if (!S_ISREG(status.st_mode) || (opened != place && opened != place.native() + " (deleted)")) {
    return fail("it is not a regular file");
  }
  if (static_cast<std::size_t>(status.st_size) > limit) {
    return fail("it has more than {} MiB", limit >> 20U);
  }
  return read_all(file.get(), limit);
}

}  // namespace postern::view
