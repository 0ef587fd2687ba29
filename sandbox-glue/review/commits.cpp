#include "sandbox-glue/review/commits.hpp"

#include <algorithm>

#include "sandbox-glue/review/bring_over.hpp"

namespace postern::view {

Result<std::vector<Change>> PendingCommits::list() {
  pending_.clear();
  auto copies = GitCopy::unused(store_);
  if (!copies) return pass(copies);
  for (auto& copy : *copies) {
    // In a live workspace, harmless settings come over with the commits.
    const bool is_review = copy.record().mode == GitMode::review;
    auto held = is_review ? hold_back(store_, copy) : Result<>();
    auto work = held ? describe_git_work(copy) : pass(held);
    if (!work) work = GitWork{{"unreadable"}, work.error().message + '\n'};
    if (work->headlines.empty() && is_review) {
      copy.remove();
      continue;
    }
    if (work->headlines.empty()) work->headlines.emplace_back("what an interrupted run left");
    auto& pending = pending_[copy.record().place];
    std::ranges::move(work->headlines, std::back_inserter(pending.headlines));
    pending.details += work->details;
    pending.copies.push_back(std::move(copy));
  }
  std::vector<Change> changes;
  changes.reserve(pending_.size());
  for (const auto& [place, pending] : pending_) {
    changes.push_back({.place = place,
                       .kind = ChangeKind::modified,
                       .type = EntryType::directory,
                       .commits = in_few_words(pending.headlines)});
  }
  return changes;
}

Result<std::string> PendingCommits::diff(const Change& change, const std::string& name,
                                         const ProjectSecrets& /*secrets*/) {
  return fmt::format("=== {}\t({})\n{}", name, change.commits, pending_.at(change.place).details);
}

Result<std::vector<std::string>> PendingCommits::apply(const std::vector<Change>& chosen) {
  std::vector<std::string> notes;
  // A submodule's own git directory before the repository that has it in its index.
  for (auto change = chosen.rbegin(); change != chosen.rend(); ++change) {
    for (const auto& copy : pending_.at(change->place).copies) {
      auto lines = bring_over(store_, copy, project_);
      if (!lines) return lines;
      std::ranges::move(*lines, std::back_inserter(notes));
    }
  }
  return notes;
}

Result<std::vector<std::string>> PendingCommits::discard(const std::vector<Change>& chosen) {
  for (const auto& change : chosen) {
    for (const auto& copy : pending_.at(change.place).copies) copy.remove();
  }
  return {};
}

}  // namespace postern::view
