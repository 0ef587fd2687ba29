// The start and the end. What happens in between is in watching.cpp.
#include "sandbox-glue/workspace/workspace.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

// Nothing can be moved out of sight in these, and a data set can be vast.
constexpr std::size_t most_read_only_entries = 200'000;
// Logins lie near the top of a home, and caches below.
constexpr std::size_t most_home_entries = 3000;

// The user may add a key to it at any time.
bool is_projects_dotenv(const Path& place) {
  const std::string name = place.filename();
  return name == ".env" || name.starts_with(".env.");
}

std::unexpected<Error> unsearchable(const Scan& found) {
  return fail(
      "cannot look for secrets in {}, whose path may be too long; remove it, or --hide a "
      "directory above it",
      shown(found.unread.front()));
}

}  // namespace

Workspace::Workspace(const Mounts& mounts, const Stage& stage, const HeldStore& held,
                     CoverSecrets cover, const Path& working_directory)
    : mounts_(mounts),
      notes_(working_directory, held.path_of(HeldStore::Tree::originals, {})),
      covering_(held, std::move(cover)),
      mount_points_(held),
      shadows_(stage, held, covering_, mount_points_),
      settings_(mounts, held, covering_, mount_points_, shadows_, notes_),
      repositories_(mounts, held, covering_, notes_) {}

Scan Workspace::scan_roots() const {
  return scan(plan_.roots, passed_over_, covering_.known_inodes());
}

Result<> Workspace::survey(WorkspacePlan plan) {
  plan_ = std::move(plan);
  if (auto begun = covering_.begin_use(plan_.reveal); !begun) return begun;
  std::set<Path> masked;
  for (const auto& [place, mount] : mounts_.table()) {
    if (mount.kind == MountKind::masked || mount.kind == MountKind::file) masked.insert(place);
  }
  passed_over_.insert(masked.begin(), masked.end());
  for (const auto& root : plan_.roots) {
    if (is_file(root / ".git/HEAD")) passed_over_.insert(root / ".git");
  }
  shadows_.leave_out({plan_.lifted.begin(), plan_.lifted.end()}, masked, plan_.empty_file);
  found_ = scan_roots();
  if (found_.unread.empty()) return mount_points_.begin_use();
  return unsearchable(found_);
}

// All of it, since nobody has asked for it to be shown.
Result<Scan> Workspace::scan_rest_of_checkout() const {
  if (!plan_.checkout) return Scan();
  auto passed_over = passed_over_;
  passed_over.insert(plan_.roots.begin(), plan_.roots.end());
  if (repositories_.is_served(*plan_.checkout / ".git"))
    passed_over.insert(*plan_.checkout / ".git");
  auto found = scan({*plan_.checkout}, passed_over, covering_.known_inodes());
  if (!found.unread.empty()) return unsearchable(found);
  return found;
}

// A package's install script sets up the repository's hooks there, and an agent saves its answers.
Result<> Workspace::hold_settings_at_top(Mounts& mounts) {
  for (const auto name : setting_names()) {
    const Path place = plan_.checkout.value() / name;
    const auto within = mounts.table().lower_bound(place);
    if (!is_folder(place) || !resolve(place).links.empty() ||
        (within != mounts.table().end() && contains(place, within->first))) {
      continue;
    }
    if (auto added = shadows_.add(place, Shadow::Kind::setting); !added) return pass(added);
    mounts.add(place, MountKind::writable);
    // That part is the host's own, not a copy.
    const Path work = place.parent_path() / work_within_setting;
    if (work.parent_path() == place && is_folder(work) && resolve(work).links.empty()) {
      mounts.add(work, MountKind::read_only);
    }
  }
  return {};
}

std::vector<Path> Workspace::lasting(const std::vector<Path>& places) const {
  std::vector<Path> kept;
  std::ranges::copy_if(places, std::back_inserter(kept), [this](const Path& place) {
    return mounts_.is_writable(place) && std::ranges::none_of(plan_.roots, [&](const Path& root) {
             return is_disposable(root, place);
           });
  });
  return kept;
}

Result<> Workspace::protect(const std::vector<Path>& run_by_git,
                            OpenRepositories::IsServed is_served) {
  std::set<Path> pinned;
  repositories_.start(std::move(is_served));
  if (plan_.is_live) {
    if (auto guarded = guard_settings(run_by_git, pinned); !guarded) return guarded;
    for (const auto& directory : found_.git_directories) repositories_.remember(directory);
    for (const auto& checkout : found_.checkouts) repositories_.remember(checkout / ".git");
  }
  if (auto covered = cover_secrets(pinned); !covered) return covered;
  // Bubblewrap masks these, until the host replaces one.
  for (const auto& place : plan_.hidden_files) {
    if (shadows_.covers(place)) continue;
    auto shadow = shadows_.add(place, Shadow::Kind::hidden);
    if (!shadow) return pass(shadow);
    (*shadow)->mounted_on = (*shadow)->parent.birth_of(place.filename());
  }
  for (const Shadow& shadow : shadows_.all()) events_.add_with_readers(shadow.parent);
  for (const auto& root : plan_.roots) events_.add(root);
  if (plan_.checkout) events_.add(*plan_.checkout);
  started_ = change_time_now();
  return shadows_.mount(pinned);
}

Result<> Workspace::guard_settings(const std::vector<Path>& run_by_git, std::set<Path>& pinned) {
  std::set<Path> paths(run_by_git.begin(), run_by_git.end());
  for (const auto& root : plan_.roots) {
    for (const auto name : setting_names()) paths.insert(root / name);
  }
  const auto lasting_settings = lasting(found_.settings);
  paths.insert(lasting_settings.begin(), lasting_settings.end());
  held_settings_ = settings_.held_in(plan_.roots);
  std::ranges::copy(lasting(held_settings_), std::inserter(paths, paths.end()));
  for (const auto& path : paths) {
    if (is_among(run_by_git, path)) settings_.reserve(path);
    if (auto guarded = settings_.guard(tidy(path)); !guarded) return guarded;
    watched_names_.insert(path.begin(), path.end());
  }
  for (const auto& place : found_.settings) {
    if (!paths.contains(place)) settings_.remember(place);
  }
  // The host's git must never find something else under these names, even for a moment.
  for (const auto& path : run_by_git) {
    const Path place = resolve(path).path;
    for (Path above = place.parent_path(); mounts_.is_writable(above.parent_path());
         above = above.parent_path()) {
      if (is_folder(above) && !shadows_.covers(above)) pinned.insert(above);
    }
  }
  return {};
}

std::vector<Path> Workspace::tracked_mounted_files() {
  std::vector<Path> places;
  for (const Shadow& shadow : shadows_.all()) {
    if (is_file(shadow.place) && covering_.is_tracked(shadow.place)) places.push_back(shadow.place);
  }
  return places;
}

void Workspace::lend_held_settings() const {
  for (const auto& place : held_settings_) {
    if (is_in_agents_worktree(place)) settings_.lend(place);
  }
}

Result<> Workspace::cover_secrets(std::set<Path>& pinned) {
  std::vector<Path> files = found_.secret_files;
  const auto inodes = covering_.known_inodes();
  const auto add_files_of = [&](const Scan& found) {
    files.insert(files.end(), found.secret_files.begin(), found.secret_files.end());
  };
  const auto add_configs_of = [&](const Scan& found) {
    for (const auto& directory : found.git_directories) {
      if (!repositories_.is_served(directory)) files.push_back(directory / "config");
    }
  };
  add_configs_of(found_);
  // A sandbox that made the repository could have moved one in.
  for (const auto& root : plan_.roots) {
    if (inodes.empty() || !passed_over_.contains(root / ".git")) continue;
    for (const auto& file : scan({root / ".git"}, passed_over_, inodes).secret_files) {
      if (std::ranges::binary_search(inodes, inode_at(file))) files.push_back(file);
    }
  }
  for (const auto& place : plan_.others) {
    if (may_hold_secrets(place.filename().native())) files.push_back(place);
    const auto more = scan({place}, passed_over_, inodes, most_read_only_entries);
    add_files_of(more);
    add_configs_of(more);
    found_.sockets.insert(found_.sockets.end(), more.sockets.begin(), more.sockets.end());
    if (more.is_complete) continue;
    notes_.add(place, fmt::format("only its nearest {} files were searched for secrets",
                                  most_read_only_entries));
  }
  auto rest = scan_rest_of_checkout();
  if (!rest) return pass(rest);
  add_files_of(*rest);
  add_configs_of(*rest);
  found_.sockets.insert(found_.sockets.end(), rest->sockets.begin(), rest->sockets.end());
  for (const Path directory : rest->directories) {
    if (!is_disposable(plan_.checkout.value(), directory / ".")) {
      readable_directories_.push_back(directory);
    }
  }
  for (const auto& path : files) {
    if (auto covered = cover_file(path, Author::user, true); !covered) return pass(covered);
  }
  if (!plan_.private_home) return {};
  for (const auto& path : scan({*plan_.private_home}, {}, inodes, most_home_entries).secret_files) {
    const auto covered = cover_file(path, Author::unknown, true);
    if (!covered) return std::unexpected(covered.error());
    // Or else a sandbox could move it beyond the next search.
    for (Path above = path.parent_path(); *covered && above != plan_.private_home;
         above = above.parent_path()) {
      pinned.insert(above);
    }
  }
  return {};
}

Result<bool> Workspace::cover_file(const Path& path, Author author, bool is_early) {
  const auto resolved = resolve(path);
  const Path& place = resolved.path;
  const bool is_in_home = plan_.private_home && contains(*plan_.private_home, place);
  const auto parent = Directory::open(place.parent_path());
  if (!parent || (!is_in_home && !mounts_.shows(place))) return false;
  const bool has_copy =
      shadows_.covers(place) || shadows_.find(*parent, place.filename()) != nullptr;
  if (has_copy && !is_early) return false;
  const Path name = covering_.name_of(place, path);
  const Entry file = format_at(name) ? parent->read(place.filename()) : Entry();
  if (file.type != EntryType::file) return false;
  const bool is_left_alone = covering_.leaves_alone(place, file.content);
  if (is_early && holds_secrets(name.filename().native(), file.content) &&
      covering_.is_tracked(place)) {
    notes_.add(place, is_left_alone
                          ? "git tracks it, so the sandbox can read the secrets in it; --hide it"
                          : "was covered before git tracked it, so git inside can't change it; "
                            "--reveal it if that is needed");
    if (is_left_alone) covering_.note_tracked(name, file.content);
  }
  if (is_left_alone || has_copy) return false;
  // A sandbox can make a link to any file that it wrote.
  if (name != place) author = Author::unknown;
  const auto covered = covering_.cover(place, name, file.content, author);
  if (!covered) return std::unexpected(covered.error());
  if (!*covered && (!is_early || !is_projects_dotenv(place) || lasting({place}).empty() ||
                    shadows_.is_native(place))) {
    return false;
  }
  auto shadow = shadows_.add(place, Shadow::Kind::secret, author, name);
  if (!shadow) return pass(shadow);
  return true;
}

void Workspace::finish() {
  events_.close();
  if (plan_.is_live) {
    shadows_.follow_moves();
    const auto earlier_secret_files = std::move(found_.secret_files);
    const Scan& now = found_ = scan_roots();
    for (const auto& directory : now.git_directories) repositories_.check(directory, true);
    for (const auto& checkout : now.checkouts) repositories_.check_checkout(checkout, true);
    settings_.sweep(now.settings, plan_.roots);
    for (const auto& directory : now.unread) notes_.add(directory, "could not be checked");
    // So that a later run does not take a key that the sandbox wrote for the user's.
    for (const auto& place : now.secret_files) {
      const auto parent = Directory::open(place.parent_path());
      if (parent &&
          (parent->change_time_of(place.filename()) >= started_ ||
           !std::ranges::binary_search(earlier_secret_files, place)) &&
          shadows_.find(*parent, place.filename()) == nullptr) {
        const auto text = small_file(place);
        if (covering_.cover_unseen(place, text) && !covering_.leaves_alone(place, text)) {
          notes_.add(place,
                     "has new secrets, which the sandbox could read; the next run covers them");
        }
      }
    }
  }
  mount_points_.remove_unless_in_use();
}

std::vector<std::string> Workspace::take_notes() {
  for (const Shadow& shadow : shadows_.all()) {
    for (const auto& place : shadow.conflicts) {
      notes_.add(place,
                 "has changed both outside and inside, and the sandbox has only its own "
                 "version; `postern changes` settles it");
    }
  }
  return notes_.take_lines();
}

std::vector<int> Workspace::descriptors() {
  std::vector<int> held{events_.descriptor(), mount_points_.descriptor()};
  for (const Shadow& shadow : shadows_.all()) held.push_back(shadow.parent.descriptor());
  return held;
}

}  // namespace postern::view
