#include "sandbox-glue/view/view.hpp"

#include <fcntl.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "sandbox-glue/view/git_identity.hpp"
#include "sandbox-glue/view/grants.hpp"
#include "sandbox-glue/view/hide.hpp"
#include "sandbox-glue/view/home.hpp"
#include "sandbox-glue/view/system.hpp"
#include "sandbox-glue/view/toolchains.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/janitor.hpp"
#include "sandbox-glue/workspace/protection.hpp"
#include "sandbox-glue/workspace/reserved.hpp"
#include "sandbox-glue/workspace/warnings.hpp"

namespace postern {
namespace {

using view::MountKind;

// What masked files show.
Result<view::Path> make_empty_file(const view::Path& state_directory) {
  if (auto made = make_private_directory(state_directory); !made) return pass(made);
  auto path = state_directory / "empty";
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0400));
  if (!file) return fail_errno("cannot make {}", path.native());
  return path;
}

// Without those that lie within another.
std::vector<view::Path> outermost(std::vector<view::Path> paths) {
  std::ranges::sort(paths);
  std::vector<view::Path> kept;
  for (auto& path : paths) {
    if (kept.empty() || !view::contains(kept.back(), path)) kept.push_back(std::move(path));
  }
  return kept;
}

}  // namespace

struct View::State {
  explicit State(const ViewRequest& request)
      : guard(mounts, view::resolve(request.working_directory).path) {}

  // In this order: each step judges paths by the mounts before it.
  Result<> mount_directories(const ViewRequest& request);
  Result<> mask_files(const ViewRequest& request);
  void protect_workspace(const ViewRequest& request);
  Result<> mount_own_files(const ViewRequest& request);
  Result<> seal(const ViewRequest& request);

  std::vector<view::Path> granted() const {
    auto all = grants.writable;
    all.insert(all.end(), grants.readable.begin(), grants.readable.end());
    return all;
  }

  view::Path home;
  std::optional<PrivateHome> private_home;
  view::Mounts mounts;
  view::Grants grants;
  view::Guard guard;
  view::Tripwire tripwire;
  std::unique_ptr<view::Janitor> janitor;
  view::MountArguments launch;
  Environment environment;
  std::vector<std::string> warnings;
};

Result<> View::State::mount_directories(const ViewRequest& request) {
  view::mount_system(mounts);
  const auto real_home = view::find_home(request.host_environment);
  home = real_home.path;
  mounts.add(home, MountKind::scratch);
  mounts.add_links(real_home);

  auto mounted = view::mount_grants(mounts, request, home);
  if (!mounted) return pass(mounted);
  grants = std::move(*mounted);
  warnings = grants.warnings;
  if (!request.fresh) {
    auto opened = PrivateHome::open(request.state_directory, grants.working_directory);
    if (!opened) return pass(opened);
    private_home = std::move(*opened);
    mounts.add(home, MountKind::private_home, private_home->path().native());
  }
  environment = view::mount_toolchains(mounts, request.host_environment, home);
  environment["HOME"] = home;
  environment["PWD"] = grants.working_directory;
  return {};
}

Result<> View::State::mask_files(const ViewRequest& request) {
  if (auto reserved = view::reserve_own_files(mounts, tripwire, request, granted()); !reserved) {
    return reserved;
  }
  view::reserve_own_binary(mounts, guard);
  auto hidden =
      view::find_hidden(request.hide, outermost(granted()), grants.working_directory, home);
  if (!hidden) return pass(hidden);
  for (const auto& path : *hidden) {
    const auto resolved = view::resolve(path);
    const auto& place = resolved.path;
    if (view::contains(place, grants.working_directory) || view::contains(place, home)) {
      return fail("--hide matches {}, which contains the working directory or the home",
                  view::shown(path));
    }
    if (mounts.shows(place)) tripwire.add(place, view::Tripwire::Stake::hidden);
    mounts.mask(place);
  }
  return {};
}

void View::State::protect_workspace(const ViewRequest& request) {
  constexpr std::size_t scanned_entries = 3000;
  const auto& here = grants.working_directory;
  const auto git_directory = view::git_directory_of(here).value_or(here / ".git");
  view::Workspace workspace{.working_directory = here,
                            .home = home,
                            .lifted = {grants.writable.begin() + 1, grants.writable.end()},
                            .global_git_settings = view::global_git_settings(
                                request.host_environment, home, git_directory)};
  for (const auto& place : grants.writable) {
    // `--write .vscode` lifts a protection; it does not name one more project.
    const bool is_root = place == here || !mounts.is_writable(place.parent_path());
    if (is_root && mounts.is_writable(place) && view::is_folder(place)) {
      workspace.roots.push_back(place);
    }
  }
  for (const auto& root : workspace.roots) guard.add_root(root);
  if (grants.repository) guard.add_root(*grants.repository);

  std::vector<view::Path> hidden;
  for (const auto& [place, mount] : mounts.table()) {
    if (mount.kind == MountKind::masked && view::contains(here, place)) {
      hidden.push_back(place.lexically_relative(here));
    }
  }
  const auto found = view::scan(outermost(granted()), mounts, {scanned_entries});
  const auto repositories = view::protect_workspace(mounts, guard, workspace, found);
  // `--write .claude/settings.local.json` opens one file of a directory that is read-only by now.
  for (const auto& place : workspace.lifted) {
    if (mounts.shows(place) && !mounts.is_writable(place) && !mounts.table().contains(place)) {
      mounts.add(place, MountKind::writable);
    }
  }
  guard.start(found.complete);

  for (auto& line : view::workspace_warnings(mounts, here, found, repositories, hidden)) {
    warnings.push_back(std::move(line));
  }
  environment.merge(view::mount_git_identity(mounts, workspace.global_git_settings,
                                             request.host_environment, home, hidden));
}

Result<> View::State::mount_own_files(const ViewRequest& request) {
  if (auto added = view::mount_name_files(mounts, request, home); !added) return added;
  auto trust = view::mount_trust(mounts, request, home);
  if (!trust) return pass(trust);
  environment.merge(*trust);
  for (const auto& file : request.placeholder_files) {
    const auto place = view::anchored(file.path, grants.working_directory, home);
    if (auto added = mounts.add_file(place, file.content); !added) {
      return fail("cannot put a placeholder into {}: {}", view::shown(file.path),
                  added.error().message);
    }
  }
  for (const auto& file : request.first_files) {
    if (mounts.shows(home / file.path) || mounts.table().contains(home / file.path)) continue;
    if (!private_home) {
      mounts.add(home / file.path, MountKind::copy, file.content);
    } else if (auto made = private_home->write_unless_present(file.path, file.content); !made) {
      return made;
    }
  }
  return {};
}

Result<> View::State::seal(const ViewRequest& request) {
  if (private_home) {
    if (auto made = private_home->make_mount_points(mounts, home); !made) return made;
  }
  auto empty_file = make_empty_file(request.state_directory);
  if (!empty_file) return pass(empty_file);
  auto started = view::Janitor::start(guard);
  if (!started) return pass(started);
  janitor = std::move(*started);

  mounts.pin_parents();
  auto arguments = mounts.to_arguments(*empty_file, request.first_descriptor);
  if (!arguments) return pass(arguments);
  launch = std::move(*arguments);
  launch.arguments.insert(launch.arguments.end(), {"--chdir", grants.working_directory.native()});
  return {};
}

Result<std::unique_ptr<View>> View::prepare(const ViewRequest& request) {
  auto state = std::make_unique<State>(request);
  if (auto done = state->mount_directories(request); !done) return pass(done);
  if (auto done = state->mask_files(request); !done) return pass(done);
  state->protect_workspace(request);
  if (auto done = state->mount_own_files(request); !done) return pass(done);
  if (auto done = state->seal(request); !done) return pass(done);
  return std::unique_ptr<View>(new View(std::move(state)));
}

View::View(std::unique_ptr<State> state) : state_(std::move(state)) {}

View::~View() {
  if (state_->janitor) finish();
}

const std::vector<std::string>& View::arguments() const {
  return state_->launch.arguments;
}

std::vector<int> View::descriptors() const {
  std::vector<int> numbers;
  numbers.reserve(state_->launch.descriptors.size());
  for (const auto& descriptor : state_->launch.descriptors) numbers.push_back(descriptor.get());
  return numbers;
}

const Environment& View::environment() const {
  return state_->environment;
}

const std::vector<std::string>& View::warnings() const {
  return state_->warnings;
}

Task<> View::guard() {
  return state_->guard.watch();
}

Task<Error> View::await_breach() const {
  return state_->tripwire.watch();
}

std::optional<Error> View::breach() const {
  return state_->tripwire.breach();
}

std::vector<std::string> View::finish() {
  auto notes = state_->guard.finish();
  state_->janitor.reset();
  if (state_->private_home) state_->private_home->remove_mount_points(state_->mounts, state_->home);
  return notes;
}

}  // namespace postern
