#include "sandbox-glue/workspace/covering.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/git_objects.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {

Covering::Covering(const HeldStore& held, CoverSecrets cover)
    : cover_(std::move(cover)),
      list_(held.directory() / covered_list_name),
      names_(parse_covered_list(read_file(list_).value_or(""))) {}

// Each list of what is revealed has a byte of the file to lock.
Result<> Covering::begin_use(std::vector<std::string> reveal) {
  std::ranges::sort(reveal);
  const auto hash = std::hash<std::string>()(fmt::format("{}", fmt::join(reveal, "\n")));
  const auto own = static_cast<off_t>(1 + (hash >> 2U));
  const Path file = list_.parent_path() / "reveal.lock";
  if (auto made = make_private_directory(file.parent_path()); !made) return made;
  reveal_lock_.reset(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock mine{.l_type = F_RDLCK, .l_start = own, .l_len = 1};
  struct flock before{.l_type = F_WRLCK, .l_start = 0, .l_len = own};
  struct flock after{.l_type = F_WRLCK, .l_start = own + 1, .l_len = 0};
  if (::fcntl(reveal_lock_.get(), F_OFD_SETLK, &mine) != 0 ||
      ::fcntl(reveal_lock_.get(), F_OFD_GETLK, &before) != 0 ||
      ::fcntl(reveal_lock_.get(), F_OFD_GETLK, &after) != 0) {
    return fail_errno("cannot lock {}", shown(file));
  }
  if (before.l_type == F_UNLCK && after.l_type == F_UNLCK) return {};
  return fail(
      "another run of this project reveals other secrets, and both would see the same files; end "
      "it, or give both the same --reveal");
}

bool Covering::is_tracked(const Path& place) {
  const Path checkout = checkout_above(place);
  const auto [known, is_new] = tracked_.try_emplace(checkout);
  if (const auto git_directory = is_new ? git_directory_of(checkout) : std::nullopt) {
    for (auto& entry : read_git_index(*git_directory)) {
      const auto name = std::string_view(entry.path).substr(entry.path.rfind('/') + 1);
      if (may_hold_secrets(name) || is_setting_name(name)) {
        known->second.insert(std::move(entry.path));
      }
    }
  }
  return known->second.contains(place.lexically_relative(checkout));
}

// The sandbox could read it there anyway.
bool Covering::has_come_from_git(const Path& place, std::string_view text) const {
  const auto git_directory =
      private_objects_ ? git_directory_of(checkout_above(place)) : std::nullopt;
  const auto has_it = [text](const Path& objects) { return has_blob(objects, text); };
  return git_directory && (has_it(common_directory_of(*git_directory) / "objects") ||
                           std::ranges::any_of(private_objects_.value(), has_it));
}

bool Covering::leaves_alone(const Path& place, std::string_view text) {
  if (names_.contains(place) || names_.contains(birth_key(place))) return false;
  const bool is_own = place.filename().native().starts_with('.') || place.filename() == "config";
  return (is_in_package(place) && !is_own) || is_tracked(place) || has_come_from_git(place, text);
}

Path Covering::name_of(const Path& place, const Path& found_as) const {
  const bool has_own = may_hold_secrets(place.filename().native());
  auto known = names_.find(birth_key(place));
  if (known == names_.end() && !has_own) known = names_.find(place);
  if (known == names_.end()) return has_own ? place : found_as;
  return format_at(known->second) == format_at(place) ? place : known->second;
}

std::vector<ino_t> Covering::known_inodes() const {
  std::vector<ino_t> inodes;
  for (const auto& [key, name] : names_) {
    if (!key.starts_with('/')) inodes.push_back(std::strtoull(key.c_str(), nullptr, 10));
  }
  std::ranges::sort(inodes);
  return inodes;
}

Result<std::optional<std::string>> Covering::cover(const Path& place, const Path& name,
                                                   std::string_view text, Author author) {
  if (leaves_alone(place, text)) return std::nullopt;
  auto covered = cover_(name, text, author);
  if (!covered) return covered;
  if (covered_now_.insert(place).second && on_cover_) on_cover_(place);
  // Git's config is found by its directory, and may have a view in the next run.
  if (!may_hold_secrets(name.filename().native())) return covered;
  for (const auto& key : {place.native(), birth_key(place)}) {
    if (!names_.try_emplace(key, name).second) continue;
    if (auto kept = append_entry(list_, key + '/' + name.native()); !kept) return pass(kept);
  }
  return covered;
}

}  // namespace postern::view
