#include "sandbox-glue/workspace/covering.hpp"

#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {

Covering::Covering(const HeldStore& held, CoverSecrets cover)
    : cover_(std::move(cover)),
      list_(held.directory() / "covered"),
      covered_(read_entries(list_)) {}

bool Covering::is_tracked(const Path& place) {
  Path checkout = place.parent_path();
  while (checkout.has_relative_path() && is_missing(checkout / ".git")) {
    checkout = checkout.parent_path();
  }
  const auto [known, is_new] = tracked_.try_emplace(checkout);
  if (const auto git_directory = is_new ? git_directory_of(checkout) : std::nullopt) {
    for (auto& entry : read_git_index(*git_directory)) {
      const auto name = std::string_view(entry.path).substr(entry.path.rfind('/') + 1);
      if (may_hold_secrets(name)) known->second.insert(std::move(entry.path));
    }
  }
  return known->second.contains(place.lexically_relative(checkout));
}

bool Covering::leaves_alone(const Path& place) {
  if (covered_.contains(place) || covered_.contains(std::to_string(inode_at(place)))) return false;
  return (is_in_package(place) && !place.filename().native().starts_with('.')) || is_tracked(place);
}

Result<std::optional<std::string>> Covering::cover(const Path& place, const Path& name,
                                                   std::string_view text, Author author) {
  if (leaves_alone(place)) return std::nullopt;
  auto covered = cover_(name, text, author);
  if (!covered) return covered;
  for (const auto& entry : {place.native(), std::to_string(inode_at(place))}) {
    if (!covered_.insert(entry).second) continue;
    if (auto kept = append_entry(list_, entry); !kept) return pass(kept);
  }
  return covered;
}

}  // namespace postern::view
