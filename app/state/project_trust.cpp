#include "app/state/project_trust.hpp"

#include <algorithm>

#include "app/config/layers/project_file.hpp"
#include "app/state/state_directory.hpp"
#include "app/state/stored_format.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/time.hpp"
#include "sandbox-glue/view/project.hpp"

namespace postern {
namespace {

constexpr std::uint64_t trust_format_version = 1;
constexpr std::chrono::seconds trust_lock_patience{5};

struct StoredTrustedVersion {
  std::string trusted_at;
  std::map<std::string, std::string> files;  // in base64, since they need not be UTF-8
};
BOOST_DESCRIBE_STRUCT(StoredTrustedVersion, (), (trusted_at, files))

struct StoredTrust {
  std::uint64_t version = trust_format_version;
  std::string root;
  bool revoked = false;
  std::vector<StoredTrustedVersion> versions;
};
BOOST_DESCRIBE_STRUCT(StoredTrust, (), (version, root, revoked, versions))

Result<ProjectTrust> read_project_trust(const std::filesystem::path& file) {
  const auto damaged = [&file](std::string_view cause) {
    return fail(
        "cannot use {}: {}; run `postern trust --forget` in its project, and trust that again",
        file.native(), cause);
  };
  auto stored = read_versioned<StoredTrust>(file, trust_format_version);
  if (!stored) return damaged(stored.error().message);
  if (stored->versions.empty()) return damaged("it has no versions");
  ProjectTrust trust{.root = stored->root, .revoked = stored->revoked};
  for (const auto& version : stored->versions) {
    auto& files = trust.versions.emplace_back(version.trusted_at).files;
    for (const auto& [name, encoded] : version.files) {
      auto bytes = from_base64(encoded);
      if (!bytes) return damaged("a file in it is not in base64");
      files[name] = std::move(*bytes);
    }
  }
  return trust;
}

Result<> write_project_trust(const std::filesystem::path& file, const ProjectTrust& trust) {
  StoredTrust stored{.root = trust.root.native(), .revoked = trust.revoked};
  for (const auto& version : trust.versions) {
    auto& files = stored.versions.emplace_back(version.trusted_at).files;
    for (const auto& [name, bytes] : version.files) files[name] = to_base64(bytes);
  }
  if (auto made = make_private_directory(file.parent_path()); !made) return made;
  return write_document(file, stored);
}

Result<UniqueFd> lock_project_trust(const std::filesystem::path& state_directory) {
  auto state = StateDirectory::open(state_directory);
  if (!state) return pass(state);
  auto lock = state->lock("trusted-projects", trust_lock_patience);
  if (lock && !*lock) return fail("another `postern trust` keeps its store locked");
  return lock;
}

// Null if the checkout has none of them.
const TrustedVersion* version_in(const std::filesystem::path& checkout, const ProjectTrust& trust) {
  std::map<std::string, Result<std::string>> read;
  const auto is_there = [&](const auto& file) {
    if (!read.contains(file.first))
      read.emplace(file.first, read_project_file(checkout, file.first));
    const auto& bytes = read.at(file.first);
    return bytes && *bytes == file.second;
  };
  for (const TrustedVersion& version : trust.versions) {
    if (version.files.empty() ? is_missing(checkout / project_file_name)
                              : std::ranges::all_of(version.files, is_there)) {
      return &version;
    }
  }
  return nullptr;
}

std::string project_notice(const std::filesystem::path& checkout, const ProjectTrust& trust) {
  const auto file = checkout / project_file_name;
  if (trust.versions.empty()) {
    if (is_missing(file)) return misspelling_in(checkout);
    return fmt::format("{} is not trusted, so it is ignored; `postern trust` shows what it allows",
                       view::shown(file));
  }
  std::string_view cause = is_missing(file) ? "is gone" : "has changed since you trusted it";
  if (trust.revoked) cause = "is no longer trusted";
  return fmt::format(
      "{} {}, so it allows nothing, and what it restricted still binds; see `postern trust`",
      view::shown(file), cause);
}

}  // namespace

std::string misspelling_in(const std::filesystem::path& checkout) {
  if (!is_missing(checkout / project_file_name) || is_missing(checkout / ".postern.yml")) return "";
  return fmt::format("{} is not read; rename it to {}", view::shown(checkout / ".postern.yml"),
                     project_file_name);
}

std::filesystem::path TrustStore::file_of(const std::filesystem::path& root) const {
  return directory() / (to_hex(sha256(root.native())) + ".json");
}

bool TrustStore::is_unused() const {
  return state_.empty() || is_missing(directory());
}

Result<ProjectTrust> TrustStore::of(const std::filesystem::path& root) const {
  if (is_unused() || is_missing(file_of(root))) return ProjectTrust{root};
  // Only the user may have written it.
  if (auto state = StateDirectory::open(state_); !state) return pass(state);
  return read_project_trust(file_of(root));
}

Result<std::vector<ProjectTrust>> TrustStore::all() const {
  std::vector<ProjectTrust> projects;
  if (is_unused()) return projects;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory(), error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".json") continue;
    auto trust = read_project_trust(entry->path());
    if (!trust) return pass(trust);
    projects.push_back(std::move(*trust));
  }
  if (error) return fail("cannot list {}: {}", directory().native(), error.message());
  std::ranges::sort(projects, {}, &ProjectTrust::root);
  return projects;
}

Result<> TrustStore::trust(const std::filesystem::path& root, ProjectFiles files) const {
  auto lock = lock_project_trust(state_);
  if (!lock) return pass(lock);
  auto trust = of(root);
  if (!trust) return pass(trust);
  auto& versions = trust->versions;
  // What was revoked does not come back with a new version.
  if (std::exchange(trust->revoked, false)) versions.clear();
  std::erase_if(versions, [&files](const TrustedVersion& known) { return known.files == files; });
  versions.insert(versions.begin(), {format_time(wall_now()), std::move(files)});
  if (versions.size() > max_trusted_versions) versions.resize(max_trusted_versions);
  return write_project_trust(file_of(root), *trust);
}

Result<bool> TrustStore::revoke(const std::filesystem::path& root) const {
  if (is_unused()) return false;
  auto lock = lock_project_trust(state_);
  if (!lock) return pass(lock);
  auto trust = of(root);
  if (!trust) return pass(trust);
  if (trust->versions.empty()) return false;
  trust->revoked = true;
  if (auto written = write_project_trust(file_of(root), *trust); !written) return pass(written);
  return true;
}

Result<bool> TrustStore::forget(const std::filesystem::path& root) const {
  if (is_unused()) return false;
  auto lock = lock_project_trust(state_);
  if (!lock) return pass(lock);
  if (is_missing(file_of(root))) return false;
  if (::unlink(file_of(root).c_str()) != 0)
    return fail_errno("cannot remove {}", file_of(root).native());
  if (auto synced = sync_path(directory()); !synced) return pass(synced);
  return true;
}

Result<ProjectLayers> TrustStore::layers_for(const std::filesystem::path& working_directory) const {
  auto project = view::find_project(working_directory);
  auto trust = of(project.root);
  if (!trust) return pass(trust);
  ProjectLayers found{.checkout = project.checkout};
  const auto add = [&](const TrustedVersion& version, bool in_force) {
    found.layers.push_back({project.checkout, project.root, version.files, in_force});
  };
  if (const auto* current = trust->revoked ? nullptr : version_in(project.checkout, *trust)) {
    add(*current, true);
    // Going back to an older one must not undo a later restriction.
    if (current != &trust->versions.front()) add(trust->versions.front(), false);
  } else {
    // Any of them may have been in force a moment ago.
    for (const TrustedVersion& version : trust->versions) add(version, false);
    found.notice = project_notice(project.checkout, *trust);
  }
  // A sandbox can make a directory a project of its own, with `git init`.
  std::vector seen{project.root};
  while (!is_unused() && project.checkout.has_relative_path()) {
    project = view::find_project(project.checkout.parent_path());
    if (is_among(seen, project.root)) continue;
    seen.push_back(project.root);
    auto outer = of(project.root);
    if (!outer) return pass(outer);
    if (outer->versions.empty()) continue;
    const auto* current = version_in(project.checkout, *outer);
    for (const TrustedVersion& version : outer->versions) {
      if (current == nullptr || &version == current || &version == &outer->versions.front())
        add(version, false);
    }
  }
  return found;
}

}  // namespace postern
