#include "sandbox-glue/review/review.hpp"

#include <algorithm>

#include "sandbox-glue/changes/runnable.hpp"
#include "sandbox-glue/review/commits.hpp"

namespace postern::view {

std::optional<std::string> pending_review_warning(const HeldStore& store) {
  const auto copies = store.directory() / "git";
  const bool has_commits = std::ranges::any_of(names_at(copies), [&](const std::string& name) {
    const auto record = read_record<GitCopyRecord>(copies / name / "record.json");
    return record && record->mode == GitMode::review;
  });
  if (!has_commits && !Overlay(store).is_pending()) return std::nullopt;
  return "a review is pending, and this run does not see its changes; `postern changes list` does";
}

std::vector<Change> worth_listing(std::vector<Change> changes) {
  std::vector<Change> kept;
  for (auto& change : changes) {
    if (!kept.empty() && kept.back().type == EntryType::directory &&
        kept.back().kind != ChangeKind::modified &&
        kept.back().place == change.place.parent_path()) {
      kept.pop_back();
    }
    kept.push_back(std::move(change));
  }
  return kept;
}

std::vector<std::string> finish_review(Overlay& overlay, const HeldStore& store,
                                       const Path& project) {
  auto settled = overlay.settle();
  if (!settled) return {settled.error().message};
  const auto commits = PendingCommits(store, project).list();
  if (!commits) return {commits.error().message};
  const auto files = worth_listing(std::move(*settled));
  if (files.empty() && commits->empty()) return {};

  const auto marked = std::ranges::count_if(
      files, [&project](const Change& change) { return runs_on_host(change, project); });
  auto text = fmt::format("{} changed {}", files.size(), files.size() == 1 ? "file" : "files");
  if (marked != 0) text += fmt::format(" ({} would run on the host)", marked);
  if (!commits->empty()) text += " and git's work";
  return {"held for review: " + text + "; see `postern changes diff`, then `apply` or `discard`"};
}

}  // namespace postern::view
