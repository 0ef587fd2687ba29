#include "sandbox-glue/changes/store.hpp"

#include <array>
#include <cstdio>
#include <utility>

#include "proxy/core/files.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/project/sharing.hpp"

namespace postern::view {
namespace {

// A sandbox's loop must not fill the disk.
constexpr int most_earlier_versions = 20;

}  // namespace

HeldStore::HeldStore(const Path& state_directory, const Path& project)
    : directory_(resolve(state_directory).path / "changes" / "v1" /
                 state_name_of(resolve(project).path)) {}

Path HeldStore::path_of(Tree tree, const Path& place) const {
  static constexpr std::array names{"base", "inside", "originals"};
  return directory_ / names.at(std::to_underlying(tree)) / place.relative_path();
}

Result<Directory> HeldStore::parent_of(Tree tree, const Path& place) const {
  if (auto made = make_private_directory(directory_); !made) return pass(made);
  auto directory = Directory::open(directory_);
  for (const auto& part : path_of(tree, place).parent_path().lexically_relative(directory_)) {
    if (!directory) break;
    if (directory->type_of(part) != EntryType::directory) {
      if (directory->type_of(part) != EntryType::missing) directory->set_aside(part);
      directory->put(part, {.type = EntryType::directory});
    }
    directory = directory->child(part);
  }
  if (!directory) return fail_errno("cannot keep {} in {}", shown(place), directory_.native());
  return std::move(*directory);
}

Result<> HeldStore::hold(const Path& place, const Entry& base, const Entry& inside) const {
  for (const auto& [tree, entry] : {std::pair(Tree::inside, &inside), {Tree::base, &base}}) {
    auto parent = parent_of(tree, place);
    if (!parent) return pass(parent);
    const std::string name = place.filename();
    if (entry->type == EntryType::missing || parent->type_of(name) == EntryType::directory) {
      remove_tree(*parent, name);
    }
    if (entry->type != EntryType::missing && !parent->put(name, *entry)) {
      return fail_errno("cannot keep {} in {}", shown(place), directory_.native());
    }
  }
  return {};
}

Result<Path> HeldStore::keep_original(const Directory& parent, const Path& place) const {
  const std::string name = place.filename();
  auto kept = parent_of(Tree::originals, place);
  if (!kept) return pass(kept);
  if (!same_tree(parent, *kept, name)) {
    const auto version = [&name](int age) {
      return age == 0 ? name : fmt::format("{}.~{}~", name, age);
    };
    remove_tree(*kept, version(most_earlier_versions));
    for (int age = most_earlier_versions; age > 0; --age) {
      ::renameat(kept->descriptor(), version(age - 1).c_str(), kept->descriptor(),
                 version(age).c_str());
    }
    if (auto copied = copy_tree(parent, *kept, name); !copied) return pass(copied);
  }
  return path_of(Tree::originals, place);
}

}  // namespace postern::view
