#include "sandbox-glue/workspace/reserved.hpp"

#include <fcntl.h>

#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/trust/trust.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

enum class Reserve { unreadable, unchangeable };

struct ReservedPath {
  Path path;
  std::string_view role;
  Reserve as;
  bool is_directory = false;
  bool may_be_missing = is_directory;
};

std::vector<ReservedPath> reserved_paths(const ViewRequest& request) {
  std::vector<ReservedPath> paths;
  if (request.config_file) paths.push_back({*request.config_file, "config", Reserve::unchangeable});
  if (!request.config_directory.empty()) {
    // Another profile may be a link into the workspace.
    for (const auto& entry : list(request.config_directory)) {
      const auto path = request.config_directory / entry.name;
      if (entry.type == EntryType::link) paths.push_back({path, "config", Reserve::unchangeable});
    }
    paths.push_back({request.config_directory, "config directory", Reserve::unchangeable, true});
  }
  for (const auto& file : request.trusted_files) {
    paths.push_back({file, "file", Reserve::unchangeable});
  }
  // Whoever can add a root there can pose as any origin, and be sent its credential.
  if (const auto file = value_of(request.host_environment, "SSL_CERT_FILE"); !file.empty()) {
    paths.push_back({std::filesystem::absolute(file), "SSL_CERT_FILE", Reserve::unchangeable});
  }
  for (const auto& directory : system_root_directories(request.host_environment)) {
    paths.push_back({directory, "SSL_CERT_DIR", Reserve::unchangeable, true});
    for (const auto& entry : list(directory)) {
      if (entry.type != EntryType::link) continue;
      std::error_code gone;
      const auto target = std::filesystem::read_symlink(directory / entry.name, gone);
      if (!gone) paths.push_back({directory / target, "root certificate", Reserve::unchangeable});
    }
  }
  for (const auto& file : request.trusted_if_present) {
    paths.push_back({file, "file", Reserve::unchangeable, false, true});
  }
  for (const auto& file : request.secret_files) {
    paths.push_back({file, "secret file", Reserve::unreadable});
  }
  if (request.audit_directory) {
    paths.push_back({*request.audit_directory, "audit directory", Reserve::unreadable, true});
  }
  paths.push_back({request.state_directory, "state directory", Reserve::unreadable, true});
  return paths;
}

Result<> make_empty_reserved(const Path& place) {
  if (is_missing(place.parent_path())) {
    if (auto made = make_private_directory(place.parent_path()); !made) return made;
  }
  const UniqueFd file(::open(place.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot create {}", shown(place));
  return {};
}

Result<> reserve_path(Mounts& mounts, Tripwire& tripwire, const ReservedPath& reserved,
                      const std::vector<Path>& granted) {
  const auto resolved = resolve(reserved.path);
  const auto& place = resolved.path;
  if (const auto* link = mounts.replaceable_link(resolved)) {
    return fail(
        "the {} {} is reached through the symbolic link {}, which the sandbox could point "
        "elsewhere; name it by its real path, {}",
        reserved.role, shown(reserved.path), shown(link->place), shown(place));
  }
  for (const auto& wanted : granted) {
    const bool clashes = reserved.as == Reserve::unreadable || mounts.is_writable(wanted);
    if (clashes && contains(place, wanted)) {
      return fail("the sandbox can't be given {}: Postern keeps the {} {} from it", shown(wanted),
                  reserved.role, shown(place));
    }
  }
  const bool writable = mounts.is_writable(place);
  if (writable && !resolved.exists) {
    if (!reserved.may_be_missing) {
      return fail("the {} {} does not exist, and the sandbox could create it; create it first",
                  reserved.role, shown(place));
    }
    auto made = reserved.is_directory ? make_private_directory(place) : make_empty_reserved(place);
    if (!made) return made;
  }
  if (reserved.as == Reserve::unreadable) {
    if (mounts.shows(place)) tripwire.add(place, Tripwire::Stake::secret);
    mounts.mask(place);
  } else if (writable) {
    tripwire.add(place, Tripwire::Stake::trusted);
    mounts.add(place, MountKind::read_only);
  }
  return {};
}

}  // namespace

Result<> reserve_own_files(Mounts& mounts, Tripwire& tripwire, const ViewRequest& request,
                           const std::vector<Path>& granted) {
  for (const auto& reserved : reserved_paths(request)) {
    if (auto done = reserve_path(mounts, tripwire, reserved, granted); !done) return done;
  }
  return {};
}

void reserve_huge_settings(Mounts& mounts, Tripwire& tripwire, const std::vector<Path>& writable) {
  constexpr std::uintmax_t most_copied_bytes = std::uintmax_t{16} << 20U;
  for (const auto& root : writable) {
    for (const auto name : setting_names()) {
      std::error_code error;
      const auto size = std::filesystem::file_size(root / name, error);
      if (error || size <= most_copied_bytes) continue;
      const Path place = resolve(root / name).path;
      if (!mounts.is_writable(place) || is_among(writable, place)) continue;
      tripwire.add(place, Tripwire::Stake::trusted);
      mounts.add(place, MountKind::read_only);
    }
  }
}

std::optional<Path> own_binary() {
  std::error_code error;
  auto self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error || !is_file(self)) return std::nullopt;
  return self;
}

}  // namespace postern::view
