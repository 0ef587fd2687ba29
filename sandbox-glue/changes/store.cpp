#include "sandbox-glue/changes/store.hpp"

#include "proxy/core/files.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/view/home.hpp"

namespace postern::view {

HeldStore::HeldStore(const Path& state_directory, const Path& project)
    : directory_(resolve(state_directory).path / "changes" / "v1" /
                 private_home_path(state_directory, project).filename()) {}

Path HeldStore::path_of(Tree tree, const Path& place) const {
  return directory_ / (tree == Tree::base ? "base" : "inside") / place.relative_path();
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

}  // namespace postern::view
