#include "sandbox-glue/git/survey.hpp"

#include <sys/xattr.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "sandbox-glue/git/config_verdict.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

void find_git_directories(const Path& directory, int room, std::vector<Path>& found) {
  const bool is_git = !is_missing(directory / "HEAD") &&
                      (is_folder(directory / "objects") || is_file(directory / "commondir"));
  if (is_git) found.push_back(directory);
  for (const auto& entry : room > 0 ? list(directory) : std::vector<Listed>()) {
    if (entry.type == EntryType::directory &&
        (!is_git || entry.name == "modules" || entry.name == "worktrees")) {
      find_git_directories(directory / entry.name, room - 1, found);
    }
  }
}

bool is_linked_worktree(const Path& git_directory) {
  return git_directory.parent_path().filename() == "worktrees" &&
         is_file(git_directory / "commondir");
}

// There git takes the mark off each skipped file that exists, so a fence would only look like
// edits.
bool is_sparse_checkout(const Path& git_directory) {
  bool is_sparse = false;
  for (const Path& file :
       {common_directory_of(git_directory) / "config", git_directory / "config.worktree"}) {
    for (const auto& setting : read_git_config(file)) {
      if (setting.pattern() == "core.sparsecheckout") is_sparse = setting.value != "false";
    }
  }
  return is_sparse;
}

class GitSurveyor {
 public:
  explicit GitSurveyor(const GitViewRequest& request) : request_(request) {}

  Result<GitSurvey> run() {
    std::set<Path> bare;
    for (const auto& place : request_.repositories) {
      if (!is_missing(place / ".git")) {
        add_checkout(place, is_worked_in(place));
      } else if (is_within_reach(place) && is_file(place / "HEAD")) {
        bare.insert(place);
      }
    }
    for (const auto& place : bare) {
      if (!lies_in({repositories_.begin(), repositories_.end()}, place)) add_repository(place);
    }
    // A checkout can lead to more repositories, and those to more checkouts.
    while (!waiting_.empty()) add_others_in(waiting_.extract(waiting_.begin()).value());
    if (failure_) return std::unexpected(*failure_);
    complete();
    return std::move(survey_);
  }

 private:
  bool is_within_reach(const Path& place) const {
    return lies_in(request_.writable, place) && !lies_in(request_.hidden, place);
  }

  bool is_worked_in(const Path& checkout) const {
    return checkout == request_.checkout || is_among(request_.writable, checkout);
  }

  // Up to the writable directory, which is a mount point already.
  void pin_with_parents(Path place) {
    for (; is_within_reach(place.parent_path()); place = place.parent_path()) {
      survey_.pins.insert(place);
    }
  }

  void add_repository(const Path& common) {
    if (!repositories_.insert(common).second) return;
    survey_.plan.known[common].standing = Standing::fixed;
    waiting_.insert(common);
  }

  bool is_sandboxs_own(const Path& git_directory, const Path& checkout) const {
    return ::lgetxattr(git_directory.c_str(), made_by_sandbox, nullptr, 0) >= 0 &&
           !is_worked_in(checkout);
  }

  // Gives whether the sandbox can't change what git finds there.
  bool add_checkout(const Path& checkout, bool is_vital) {
    const auto way = follow_dot_git(checkout);
    const auto& git_directory = way.path;
    if (!way.exists || is_missing(git_directory / "HEAD")) return false;
    if (is_sandboxs_own(git_directory, checkout)) return false;
    const auto common = common_directory_of(git_directory);
    const bool is_served = is_within_reach(git_directory);
    if (is_served != is_within_reach(common) || !contains(common, git_directory)) return false;

    for (const auto& link : way.links) {
      if (!is_within_reach(link.place)) continue;
      pin_with_parents(link.place);
      if (!std::filesystem::is_symlink(link.place)) survey_.pointers.insert(link.place);
      if (is_vital) survey_.vital.insert(link.place);
    }
    if (is_served) add_repository(common);
    if (is_served && is_vital) survey_.vital.insert(common);
    // Two checkouts may share an index. Neither's gitlinks can be vouched for then.
    const auto [owner, is_new] = survey_.checkouts.emplace(git_directory, checkout);
    if (owner->second != checkout) shared_.insert(git_directory);
    if (is_new || (is_vital && !vital_.contains(git_directory))) {
      if (is_vital) vital_.insert(git_directory);
      add_index(git_directory, checkout, is_vital);
    }
    return true;
  }

  void add_index(const Path& git_directory, const Path& checkout, bool is_vital) {
    IndexPaths hidden;
    for (const auto& place : request_.hidden) {
      if (contains(checkout, place)) hidden.insert(place.lexically_relative(checkout));
    }
    KnownGitDirectory known{.standing = Standing::fixed,
                            .looks_locked = is_linked_worktree(git_directory) &&
                                            !is_among(request_.writable, checkout)};
    std::map<std::string, bool> gitlinks;
    const bool is_split = visit_git_index(git_directory, [&](const IndexItem& item) {
      if (item.is_gitlink) gitlinks[std::string(item.path)] |= item.is_parked;
      if (!item.is_skipped && is_within(hidden, item.path)) known.hidden.emplace(item.path);
    });
    for (const auto& [path, is_parked] : gitlinks) {
      const auto place = tidy(checkout / path);
      // What another run has parked, that run's sandbox may have made.
      const bool is_safe = !is_within_reach(place) ||
                           (!is_parked && place != checkout && resolve(place).links.empty() &&
                            add_checkout(place, is_vital));
      if (is_safe || path.empty()) known.submodules.insert(path);
    }
    if (!is_within_reach(git_directory)) return;
    if (known.submodules.size() < gitlinks.size()) {
      survey_.to_park.insert(git_directory);
      if (is_split) {
        failure_ = fail(
                       "{} has a split index and a submodule that is not checked out; run `git "
                       "update-index --no-split-index` there",
                       shown(checkout))
                       .error();
      }
    }
    if (!is_within_reach(checkout) && checkout != request_.checkout) {
      known.standing = Standing::foreign;
    } else if (!is_within_reach(checkout) && !is_sparse_checkout(git_directory)) {
      known.fenced_checkout = checkout;
    }
    survey_.plan.known[git_directory] = std::move(known);
  }

  void add_others_in(const Path& common) {
    for (const auto& git_directory : git_directories_in(common)) {
      if (survey_.checkouts.contains(git_directory)) continue;
      const auto checkout = work_tree_of(git_directory);
      const bool is_linked = is_linked_worktree(git_directory);
      auto& known = survey_.plan.known[git_directory];
      if (checkout.empty() ? is_linked : !is_within_reach(checkout)) {
        known = {.standing = Standing::foreign, .looks_locked = is_linked};
      } else if (!checkout.empty() && (is_linked || git_directory == common) &&
                 git_directory_of(checkout) == git_directory) {
        add_checkout(checkout, false);
      }
    }
  }

  void complete() {
    GitPlan& plan = survey_.plan;
    for (const auto& place : repositories_) {
      if (!lies_in(plan.served, place)) plan.served.push_back(place);
    }
    for (const auto& place : plan.served) pin_with_parents(place);
    for (const auto& git_directory : shared_) {
      const auto known = plan.known.find(git_directory.native());
      if (known == plan.known.end() || known->second.submodules.empty()) continue;
      known->second.submodules.clear();
      survey_.to_park.insert(git_directory);
    }
    for (const auto& [git_directory, checkout] : survey_.checkouts) {
      // Some keep the worktrees of a bare repository within it.
      if (lies_in(plan.served, checkout) && !is_among(plan.served, checkout)) {
        survey_.native.insert(checkout);
      }
    }
    const auto is_in_view = [&](const Path& place) {
      return lies_in(plan.served, place) && !is_among(plan.served, place) &&
             !lies_in({survey_.native.begin(), survey_.native.end()}, place);
    };
    std::erase_if(survey_.pins, is_in_view);
    std::erase_if(survey_.pointers, is_in_view);
    std::ranges::copy_if(request_.hidden, std::back_inserter(plan.hidden), is_in_view);
    std::ranges::copy_if(request_.lifted, std::back_inserter(plan.lifted), [&](const Path& place) {
      // To name a git directory is to ask for the repository, not for its hooks.
      return is_in_view(place) && std::ranges::none_of(plan.known, [&](const auto& known) {
               return contains(place, known.first);
             });
    });
    for (const auto& [place, known] : plan.known) {
      const auto packs = Path(place) / "objects" / "pack";
      if (known.standing != Standing::free && resolve(packs).links.empty() && is_folder(packs) &&
          !lies_in(plan.hidden, packs)) {
        survey_.native.insert(packs);
      }
    }
    plan.working_directory = request_.working_directory;
    plan.checkout = request_.checkout;
    plan.writable = request_.writable;
    plan.has_roaming_secret = has_roaming_secret(request_.global_settings);
    for (const auto& [git_directory, checkout] : survey_.checkouts) {
      for (const auto& included : places_named_by_git(checkout, request_.home, {})) {
        if (has_roaming_secret(read_git_config(included))) plan.has_roaming_secret = true;
      }
    }
  }

  const GitViewRequest& request_;
  GitSurvey survey_;
  std::set<Path> repositories_;
  std::set<Path> waiting_;
  std::set<Path> vital_;  // these two have git directories
  std::set<Path> shared_;
  std::optional<Error> failure_;
};

}  // namespace

std::vector<Path> git_directories_in(const Path& git_directory) {
  constexpr int deepest = 64;
  std::vector<Path> found;
  find_git_directories(git_directory, deepest, found);
  return found;
}

Path work_tree_of(const Path& git_directory) {
  if (is_linked_worktree(git_directory)) return checkout_of(git_directory);
  for (const char* file : {"config.worktree", "config"}) {
    for (const auto& setting : read_git_config(git_directory / file)) {
      if (setting.pattern() != "core.worktree") continue;
      return resolve(git_directory / setting.value.value_or("")).path;
    }
  }
  return git_directory.filename() == ".git" ? git_directory.parent_path() : Path();
}

Result<GitSurvey> survey_git(const GitViewRequest& request) {
  return GitSurveyor(request).run();
}

}  // namespace postern::view
