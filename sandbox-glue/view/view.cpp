#include "sandbox-glue/view/view.hpp"

#include <fcntl.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/agent/bring.hpp"
#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/review/dissociate.hpp"
#include "sandbox-glue/toolchains/git_filters.hpp"
#include "sandbox-glue/toolchains/pnpm.hpp"
#include "sandbox-glue/toolchains/toolchains.hpp"
#include "sandbox-glue/view/git_identity.hpp"
#include "sandbox-glue/view/git_signing.hpp"
#include "sandbox-glue/view/hide.hpp"
#include "sandbox-glue/view/ssh_client.hpp"
#include "sandbox-glue/view/system.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/reserved.hpp"
#include "sandbox-glue/workspace/warnings.hpp"

namespace postern::view {
namespace {

// What masked files show.
Result<Path> make_empty_file(const Path& state_directory) {
  if (auto made = make_private_directory(state_directory); !made) return pass(made);
  auto path = state_directory / "empty";
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0400));
  if (!file) return fail_errno("cannot make {}", path.native());
  return path;
}

// Without those that lie within another.
std::vector<Path> outermost(std::vector<Path> paths) {
  std::ranges::sort(paths);
  std::vector<Path> kept;
  for (auto& path : paths) {
    if (kept.empty() || !contains(kept.back(), path)) kept.push_back(std::move(path));
  }
  return kept;
}

}  // namespace

Result<> View::mount_directories(const ViewRequest& request) {
  mount_system(mounts_);
  const auto real_home = find_home(request.host_environment);
  home_ = real_home.path;
  mounts_.add(home_, MountKind::scratch);
  mounts_.add_links(real_home);

  auto mounted = mount_grants(mounts_, request, home_);
  if (!mounted) return pass(mounted);
  grants_ = std::move(*mounted);
  warnings_ = grants_.warnings;
  for (const auto& place : grants_.writable) {
    if (auto noted = note_written_place(request.state_directory, place); !noted) return noted;
  }
  if (request.private_home || throwaway_) {
    auto opened =
        PrivateHome::open(throwaway_ ? throwaway_->path() / "home" : *request.private_home);
    if (!opened) return pass(opened);
    private_home_ = std::move(*opened);
    mounts_.add(home_, MountKind::private_home, private_home_->path().native());
  }
  environment_ = mount_toolchains(mounts_, request.host_environment, home_);
  environment_.merge(mount_pnpm_store(mounts_, request.host_environment, home_,
                                      up_to(grants_.checkout, grants_.working_directory)));
  environment_["HOME"] = home_;
  environment_["PWD"] = grants_.working_directory;
  return {};
}

Result<> View::bring_setups(const ViewRequest& request) {
  const auto& [agents, around, secrets] = request.setups;
  for (const AgentSetup& setup : agents) {
    auto brought = bring_setup(setup, around, private_home_.value().path(), mounts_, *secrets);
    if (!brought) return pass(brought);
    setup_variables_.merge(brought->variables);
    if (!brought->summary.empty()) setup_summaries_.push_back(std::move(brought->summary));
    std::ranges::move(brought->warnings, std::back_inserter(warnings_));
  }
  return {};
}

Result<> View::mount_review(const ViewRequest& request) {
  std::ranges::move(PrivateGit::recover(held_, grants_.working_directory),
                    std::back_inserter(warnings_));
  // Git would stop looking for its directory at the overlay's edge.
  if (request.review && is_below_checkout()) environment_["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1";
  if (request.review) return review_.emplace(held_).mount(stage_, grants_.writable);
  if (auto pending = pending_review_warning(held_)) warnings_.push_back(std::move(*pending));
  return {};
}

Result<> View::mask_files(const ViewRequest& request) {
  if (auto reserved = reserve_own_files(mounts_, tripwire_, request, grants_.all()); !reserved) {
    return reserved;
  }
  reserve_huge_settings(mounts_, tripwire_, grants_.writable);
  if (const auto self = own_binary(); self && mounts_.is_writable(*self)) {
    mounts_.add(*self, MountKind::read_only);
  }
  auto hidden =
      find_hidden(request.hide, outermost(grants_.all()), grants_.working_directory, home_);
  if (!hidden) return pass(hidden);
  for (const auto& path : *hidden) {
    const auto resolved = resolve(path);
    const auto& place = resolved.path;
    if (contains(place, grants_.working_directory) || contains(place, home_)) {
      return fail("--hide matches {}, which contains the working directory or the home",
                  shown(path));
    }
    if (mounts_.shows(place) && is_file(place)) {
      hidden_files_.push_back(place);
    } else if (mounts_.shows(place)) {
      tripwire_.add(place, Tripwire::Stake::hidden);
    }
    mounts_.mask(place);
  }
  return {};
}

bool View::is_below_checkout() const {
  return grants_.checkout != grants_.working_directory && !mounts_.is_writable(grants_.checkout);
}

WorkspacePlan View::workspace_plan() const {
  WorkspacePlan plan{.lifted = {grants_.writable.begin() + 1, grants_.writable.end()},
                     .empty_file = empty_file_,
                     .is_live = !review_};
  for (const auto& place : grants_.all()) {
    // `--write .vscode` lifts a protection; it does not name one more project.
    if (!mounts_.shows(place) || mounts_.is_writable(place.parent_path())) continue;
    (mounts_.is_writable(place) && is_folder(place) ? plan.roots : plan.others).push_back(place);
  }
  if (!is_among(plan.roots, grants_.working_directory) &&
      mounts_.is_writable(grants_.working_directory)) {
    plan.roots.push_back(grants_.working_directory);
  }
  if (is_below_checkout()) {
    std::erase(plan.others, grants_.checkout);
    plan.checkout = grants_.checkout;
  }
  std::ranges::copy_if(hidden_files_, std::back_inserter(plan.hidden_files),
                       [this](const Path& place) { return mounts_.table().contains(place); });
  if (first_ != nullptr) {
    // A link may be all that tells that a file holds secrets.
    std::ranges::copy_if(first_->workspace_.found().secret_files, std::back_inserter(plan.others),
                         [this](const Path& file) { return mounts_.shows(resolve(file).path); });
  }
  if (private_home_) plan.private_home = resolve(private_home_->path()).path;
  return plan;
}

Result<> View::mount_git(const ViewRequest& request, const std::vector<Path>& repositories,
                         const std::vector<GitSetting>& global_settings) {
  if (repositories.empty()) return {};
  GitViewRequest wanted{.working_directory = grants_.working_directory,
                        .home = home_,
                        .checkout = grants_.checkout,
                        .repositories = repositories,
                        .lifted = {grants_.writable.begin() + 1, grants_.writable.end()},
                        .global_settings = global_settings,
                        .cover_secrets = request.cover_secrets};
  for (const auto& [place, mount] : mounts_.table()) {
    if (mount.kind == MountKind::masked) wanted.hidden.push_back(place);
    if (mount.kind == MountKind::writable) wanted.writable.push_back(place);
  }
  if (const auto possible = review_ ? Result<>() : GitViews::probe(stage_); review_ || !possible) {
    auto git = PrivateGit::mount(stage_, held_, wanted, review_ ? GitMode::review : GitMode::live);
    if (!git) return pass(git);
    private_git_ = std::move(*git);
    std::ranges::copy(private_git_->warnings(), std::back_inserter(warnings_));
    if (review_ || private_git_->empty()) return {};
    for (const auto& place : private_git_->vital()) tripwire_.add(place, Tripwire::Stake::trusted);
    warnings_.push_back(fmt::format(
        "the sandbox has a private git directory ({}); its commits come over when the run ends",
        possible.error().message));
    return {};
  }
  auto views = GitViews::mount(stage_, held_, std::move(wanted));
  if (!views) return pass(views);
  git_ = std::move(*views);
  return {};
}

Result<> View::protect_workspace(const ViewRequest& request) {
  auto empty_file = make_empty_file(request.state_directory);
  if (!empty_file) return pass(empty_file);
  empty_file_ = resolve(*empty_file).path;
  auto plan = workspace_plan();
  for (const auto& entry : request.reveal) {
    plan.reveal.push_back(is_alnum_or("_", entry)
                              ? entry
                              : tidy(anchored(entry, grants_.working_directory, home_)).native());
  }
  if (auto surveyed = workspace_.survey(std::move(plan)); !surveyed) return surveyed;

  const auto& here = grants_.checkout;
  const auto global_settings = global_git_settings(request.host_environment, home_,
                                                   git_directory_of(here).value_or(here / ".git"));
  auto repositories = workspace_.lasting(workspace_.found().checkouts);
  std::ranges::move(workspace_.lasting(workspace_.found().git_directories),
                    std::back_inserter(repositories));
  const bool has_repository = grants_.repository && mounts_.is_writable(*grants_.repository);
  if (has_repository) add_once(repositories, here);
  if (auto mounted = mount_git(request, repositories, global_settings); !mounted) return mounted;
  const auto is_served = [this](const Path& place) {
    return (git_ && git_->serves(place)) || (private_git_ && private_git_->serves(place));
  };
  if (has_repository && !is_served(*grants_.repository)) {
    return fail("cannot guard git's directory {0}; add --read {0}", shown(*grants_.repository));
  }
  if (has_repository && is_below_checkout()) {
    if (!review_) lagging_.emplace(here);
    if (auto lent = workspace_.hold_settings_at_top(mounts_); !lent) return lent;
  }
  std::vector<Path> run_by_git;
  for (const auto& checkout : repositories) {
    std::ranges::move(places_named_by_git(checkout, home_, global_settings),
                      std::back_inserter(run_by_git));
  }
  auto done = workspace_.protect(run_by_git, is_served);
  if (!done) return done;

  std::vector<Path> hidden;
  for (const auto& [place, mount] : mounts_.table()) {
    if (mount.kind == MountKind::masked && contains(here, place)) {
      hidden.push_back(place.lexically_relative(here));
    }
  }
  std::ranges::move(workspace_.take_notes(), std::back_inserter(warnings_));
  std::ranges::move(workspace_warnings(here, workspace_.found().sockets, hidden),
                    std::back_inserter(warnings_));
  if (auto opened = ignored_.open(held_.directory()); !opened) return opened;
  auto identity =
      mount_git_identity(mounts_, global_settings, request.host_environment, home_, ignored_);
  if (!identity) return pass(identity);
  environment_.merge(*identity);
  auto attributes =
      global_git_attributes(mounts_, global_settings, request.host_environment, home_);
  std::ranges::move(warnings_of_absent_filters(global_settings, std::move(attributes), here, home_),
                    std::back_inserter(warnings_));
  for (const auto& relative : hidden) {
    if (auto added = ignored_.add_path(relative); !added) return added;
  }
  // One that a checkout can't remove must not be in the way of the next, nor be added again.
  for (const auto& place : workspace_.tracked_mounted_files()) ignore_in_git(place);
  // A commit with placeholders would let a checkout outside overwrite the real values.
  workspace_.follow_covered([this](const Path& place) {
    if (git_) git_->note_covered(place);
    if (first_ != nullptr && first_->git_) first_->git_->note_covered(place);
    ignore_in_git(place);
  });
  workspace_.expect_checkouts(private_git_ ? private_git_->object_directories()
                                           : std::vector<Path>());
  auto signing = mount_git_signing(mounts_, request.signing_key, global_settings, repositories);
  environment_.merge(signing.environment);
  std::ranges::move(signing.warnings, std::back_inserter(warnings_));
  return {};
}

void View::ignore_in_git(const Path& place) const {
  Path top = place.parent_path();
  while (mounts_.shows(top) && is_missing(top / ".git")) top = top.parent_path();
  if (!mounts_.shows(top)) top = grants_.working_directory;
  const IgnoreList& ignored = first_ != nullptr ? first_->ignored_ : ignored_;
  if (contains(top, place)) std::ignore = ignored.add_path(place.lexically_relative(top));
  if (first_ != nullptr) first_->ignore_in_git(place);
}

// Where the project lies in the home, `..` is a part of the private one.
std::set<Path> View::kept_beside_project() const {
  const Path parent = grants_.checkout.parent_path();
  std::set<Path> kept;
  if (!private_home_ || throwaway_ || !contains(home_, parent) || mounts_.shows(parent))
    return kept;
  for (const auto& entry : list(private_home_->path() / parent.lexically_relative(home_))) {
    if (!entry.name.starts_with('.')) kept.insert(parent / entry.name);
  }
  return kept;
}

Result<> View::mount_own_files(const ViewRequest& request) {
  if (auto added = mount_name_files(mounts_, request, home_); !added) return added;
  auto trust = mount_trust(mounts_, request, home_);
  if (!trust) return pass(trust);
  environment_.merge(*trust);
  auto ssh = mount_ssh_client(mounts_, request);
  if (!ssh) return pass(ssh);
  environment_.merge(*ssh);
  environment_.merge(setup_variables_);  // last, so that they replace none of Postern's
  for (const auto& file : request.placeholder_files) {
    const auto place = anchored(file.path, grants_.working_directory, home_);
    if (auto added = mounts_.add_file(place, file.content); !added) {
      return fail("cannot put a placeholder into {}: {}", shown(file.path), added.error().message);
    }
  }
  return {};
}

Result<> View::seal(const ViewRequest& request) {
  if (private_home_) {
    if (auto made = private_home_->make_mount_points(mounts_, home_); !made) return made;
  }
  beside_project_ = kept_beside_project();
  for (const auto& place : grants_.writable) mounts_.add_scaffold(place);
  mounts_.add_scaffold(grants_.checkout);
  mounts_.pin_parents();
  auto shared = stage_.share(held_.directory(), mounts_.anchors());
  if (!shared) return pass(shared);
  anchored_ = std::move(*shared);
  const auto remove_mount_points = [this] {
    const View& first = first_ != nullptr ? *first_ : *this;
    if (!first.private_home_ || first.throwaway_ || is_missing(first.private_home_->path())) return;
    Mounts present = first.present_mounts();
    for (const auto& [place, mount] : mounts_.table()) present.add(place, mount.kind);
    // The janitor has no share in the run's lock.
    const auto home = PrivateHome::open(first.private_home_->path());
    if (home) home->remove_mount_points(present, home_);
  };
  auto janitor = Janitor::start(
      [&] {
        tidy_up();
        remove_mount_points();
        if (throwaway_) throwaway_->remove();
      },
      workspace_.descriptors());
  if (!janitor) return pass(janitor);

  auto arguments = mounts_.to_arguments(empty_file_, request.first_descriptor);
  if (!arguments) return pass(arguments);
  launch_ = std::move(*arguments);
  launch_.arguments.insert(launch_.arguments.end(),
                           {"--chdir", grants_.working_directory.native()});
  if (const auto uid = uid_inside(); uid != ::getuid()) {
    launch_.arguments.insert(launch_.arguments.end(), {"--uid", std::to_string(uid)});
  }
  // After all that can fail, since it marks a view that has to be finished.
  janitor_ = std::move(*janitor);
  workspace_.lend_held_settings();
  return {};
}

Result<std::unique_ptr<View>> View::prepare(const ViewRequest& request) {
  auto stage = Stage::make(request.user_namespace);
  if (!stage) return pass(stage);
  std::unique_ptr<View> made(new View(request, std::move(*stage)));
  if (!request.private_home && !request.setups.agents.empty()) {
    auto throwaway = Throwaway::make(request.state_directory);
    if (!throwaway) return pass(throwaway);
    made->throwaway_ = std::move(*throwaway);
  }
  if (auto done = made->mount_directories(request); !done) return pass(done);
  if (auto done = made->mask_files(request); !done) return pass(done);
  if (auto done = made->bring_setups(request); !done) return pass(done);
  if (auto done = made->mount_review(request); !done) return pass(done);
  if (auto done = made->protect_workspace(request); !done) return pass(done);
  if (auto done = made->mount_own_files(request); !done) return pass(done);
  if (auto done = made->seal(request); !done) return pass(done);
  return made;
}

View::View(const ViewRequest& request, Stage stage)
    : stage_(std::move(stage)),
      held_(request.state_directory, request.sharing.changes),
      workspace_(mounts_, stage_, held_, request.cover_secrets,
                 resolve(request.working_directory).path) {}

View::~View() {
  if (janitor_) finish();
}

std::vector<int> View::descriptors() const {
  std::vector<int> numbers;
  numbers.reserve(launch_.descriptors.size());
  for (const auto& descriptor : launch_.descriptors) numbers.push_back(descriptor.get());
  return numbers;
}

Task<Error> View::attend() {
  auto watching = race(race(tripwire_.watch(), workspace_.watch()), attend_late());
  return git_ ? race(std::move(watching), git_->attend()) : std::move(watching);
}

std::optional<Error> View::breach() const {
  for (const auto& late : late_) {
    if (auto found = late->breach()) return found;
  }
  return tripwire_.breach();
}

Task<std::string> View::next_exposure() {
  return race(next_own_exposure(), next_late_exposure());
}

Task<std::string> View::next_own_exposure() {
  const Path place = co_await workspace_.next_exposure();
  co_return shown(place, grants_.working_directory);
}

std::vector<std::string> View::tidy_up() {
  workspace_.finish();
  ignored_.remove();
  auto notes = workspace_.take_notes();
  if (!private_git_) return notes;
  auto made = review_ ? review_->new_git_directories() : git_directories_among(workspace_.found());
  std::ranges::move(private_git_->mend_clones(std::move(made)), std::back_inserter(notes));
  return notes;
}

std::vector<std::string> View::finish() {
  const Mounts present = present_mounts();
  std::vector<std::string> notes;
  for (const auto& late : std::exchange(late_, {})) {
    std::ranges::move(late->finish(), std::back_inserter(notes));
  }
  std::ranges::move(tidy_up(), std::back_inserter(notes));
  janitor_.reset();
  if (git_) std::ranges::move(git_->finish(), std::back_inserter(notes));
  if (private_git_) std::ranges::move(private_git_->finish(), std::back_inserter(notes));
  if (first_ != nullptr) return notes;
  if (review_) {
    std::ranges::move(finish_review(*review_, held_, grants_.working_directory),
                      std::back_inserter(notes));
  }
  if (auto line = lagging_ ? lagging_->warning(mounts_) : std::nullopt) {
    notes.push_back(std::move(*line));
  }
  auto made_beside = kept_beside_project();
  std::erase_if(made_beside, [this](const Path& place) { return beside_project_.contains(place); });
  if (!made_beside.empty()) {
    notes.push_back(fmt::format("{} was made in the sandbox's own home, and is kept in {}",
                                first_few(made_beside, {}), shown(private_home_.value().path())));
  }
  std::vector<Path> held;
  for (auto& change : list_changes(held_)) held.push_back(std::move(change.place));
  if (!held.empty()) {
    notes.push_back(
        fmt::format("changes to {} are held back from the host; see `postern changes diff`",
                    first_few(held, grants_.working_directory)));
  }
  if (private_home_) private_home_->remove_mount_points(present, home_);
  return notes;
}

}  // namespace postern::view
