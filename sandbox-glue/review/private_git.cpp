#include "sandbox-glue/review/private_git.hpp"

#include <algorithm>
#include <ranges>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/git/mounting.hpp"
#include "sandbox-glue/review/bring_over.hpp"
#include "sandbox-glue/review/dissociate.hpp"
#include "sandbox-glue/review/git_files.hpp"
#include "sandbox-glue/review/git_settings.hpp"

namespace postern::view {
namespace {

void add_brought_lines(const HeldStore& held, const GitCopy& copy, const Path& project,
                       std::vector<std::string>& notes) {
  auto lines = bring_over(held, copy, project);
  if (!lines) lines = std::vector{std::move(lines.error().message)};
  std::ranges::move(*lines, std::back_inserter(notes));
}

bool holds_hidden(const GitSurvey& survey, const Path& directory) {
  return std::ranges::any_of(survey.plan.hidden,
                             [&](const Path& place) { return contains(directory, place); });
}

// What is borrowed goes onto the copy first, since that covers it.
Result<> mount_git_copy(const GitCopy& copy, const GitSurvey& survey) {
  const auto& record = copy.record();
  for (const auto& borrowed : record.borrowed) {
    const auto point = copy.inside(GitCopy::mount_point_of(borrowed));
    if (holds_hidden(survey, borrowed) || !open_directory(borrowed) || !make_directory(point))
      continue;
    auto bound = bind_place(borrowed, point);
    // Some keep the worktrees of a bare repository within it.
    if (bound && !survey.native.contains(borrowed)) bound = bind_read_only(point);
    if (!bound) return bound;
  }
  return bind_place(copy.inside(record.place), record.place);
}

}  // namespace

Result<> PrivateGit::make_copies(const CoverSecrets& cover, GitMode mode) {
  auto pending = mode == GitMode::review ? GitCopy::unused(held_, mode) : std::vector<GitCopy>();
  if (!pending) return pass(pending);
  const auto settings = [&](const Path& file) { return settings_to_show(held_, cover, file); };
  for (const auto& place : survey_.plan.served) {
    const auto found = std::ranges::find_if(*pending, [&](const GitCopy& copy) {
      return copy.record().mode == mode && copy.record().place == place;
    });
    if (found != pending->end()) {
      if (const auto top = open_directory(found->inside(place))) top->unlock();
      copies_.push_back(std::move(*found));
    } else if (is_folder(place / "reftable")) {
      read_only_.push_back(place);
      warnings_.push_back(fmt::format("{} is read-only, since a private one can't have a reftable",
                                      shown(place, survey_.plan.working_directory)));
    } else {
      auto copy = GitCopy::make(held_, place, mode, survey_.plan, settings);
      if (!copy) return pass(copy);
      if (auto done = show_held_files(held_, *copy); !done) return done;
      copies_.push_back(std::move(*copy));
    }
  }
  return {};
}

Result<> PrivateGit::guard_host() {
  for (const auto& place : survey_.plan.served) shared_[place] = open_to_share(place);
  for (const auto& place : survey_.to_park) {
    auto parked = park_gitlinks(place, survey_.plan.known[place].submodules);
    if (!parked) return parked;
  }
  return {};
}

Result<> PrivateGit::mount_copies(GitMode mode) const {
  if (mode == GitMode::live) {
    // All that a view needs around it, and no view.
    const GitSurvey ways{.plan = {.writable = survey_.plan.writable},
                         .pointers = survey_.pointers,
                         .pins = survey_.pins};
    if (auto mounted = mount_git_views(ways, -1); !mounted) return mounted;
  }
  for (const auto& place : read_only_) {
    if (auto bound = bind_read_only(place); !bound) return bound;
  }
  for (const auto& copy : copies_) {
    if (auto mounted = mount_git_copy(copy, survey_); !mounted) return mounted;
  }
  return {};
}

Result<std::unique_ptr<PrivateGit>> PrivateGit::mount(const Stage& stage, const HeldStore& held,
                                                      const GitViewRequest& request, GitMode mode) {
  auto survey = survey_git(request);
  if (!survey) return pass(survey);
  std::unique_ptr<PrivateGit> git(new PrivateGit(held, std::move(*survey)));
  auto done = git->make_copies(request.cover_secrets, mode);
  if (done && mode == GitMode::live) done = git->guard_host();
  if (!done) return pass(done);
  auto mounted = stage.run([&git, mode]() -> Result<std::vector<UniqueFd>> {
    if (auto made = git->mount_copies(mode); !made) return pass(made);
    return {};
  });
  if (!mounted) return pass(mounted);
  return git;
}

std::vector<std::string> PrivateGit::recover(const HeldStore& held, const Path& working_directory) {
  auto copies = GitCopy::unused(held);
  if (!copies) return {copies.error().message};
  std::vector<std::string> notes;
  for (const auto& copy : *copies) {
    if (copy.record().mode != GitMode::live) continue;
    add_brought_lines(held, copy, working_directory, notes);
  }
  for (auto& note : notes) note.insert(0, "from an earlier run, ");
  return notes;
}

std::vector<Path> PrivateGit::object_directories() const {
  std::vector<Path> directories;
  directories.reserve(2 * copies_.size());
  for (const GitCopy& copy : copies_) {
    const Path hosts = copy.record().place / "objects";
    directories.insert(directories.end(), {hosts, copy.inside(hosts)});
  }
  return directories;
}

bool PrivateGit::serves(const Path& git_directory) const {
  if (lies_in(read_only_, git_directory)) return true;
  return std::ranges::any_of(copies_, [&](const GitCopy& copy) {
    if (!contains(copy.record().place, git_directory)) return false;
    return survey_.plan.known.contains(git_directory.native()) ||
           std::ranges::any_of(copy.repositories(), [&](const CopiedRepository& repository) {
             return is_among(repository.worktrees, git_directory);
           });
  });
}

std::vector<std::string> PrivateGit::mend_clones(std::vector<Path> git_directories) const {
  std::vector<Path> lenders;
  for (const auto& copy : copies_) {
    std::ranges::copy_if(copy.record().borrowed, std::back_inserter(lenders),
                         [&](const Path& place) {
                           return place.filename() == "objects" && !holds_hidden(survey_, place);
                         });
    for (const auto& repository : copy.repositories()) {
      git_directories.push_back(copy.inside(repository.place));
    }
  }
  std::vector<std::string> notes;
  for (const auto& git_directory : git_directories) {
    if (const auto mended = dissociate(git_directory, lenders); !mended) {
      notes.push_back(fmt::format("{} lacks objects: {}",
                                  shown(git_directory, survey_.plan.working_directory),
                                  mended.error().message));
    }
  }
  return notes;
}

std::vector<std::string> PrivateGit::finish() {
  std::vector<std::string> notes;
  for (const auto& copy : copies_) {
    if (copy.record().mode != GitMode::live) continue;
    add_brought_lines(held_, copy, survey_.plan.working_directory, notes);
  }
  for (const auto& [place, lock] : shared_) {
    if (!is_only_user(lock)) continue;
    for (const auto& git_directory : git_directories_in(place)) {
      if (const auto released = release_gitlinks(git_directory); !released) {
        notes.push_back(released.error().message);
      }
    }
  }
  copies_.clear();
  shared_.clear();
  return notes;
}

}  // namespace postern::view
