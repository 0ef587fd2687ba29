#include "sandbox-glue/workspace/holding.hpp"

#include <fcntl.h>

#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

Result<bool> hold_back_file(const HeldStore& held, const Directory& parent, const Path& place,
                            const Entry& before) {
  const std::string name = place.filename();
  auto inside = held.parent_of(HeldStore::Tree::inside, place);
  if (!inside) return pass(inside);
  auto base = held.parent_of(HeldStore::Tree::base, place);
  if (!base) return pass(base);
  if (auto copied = copy_tree(parent, *inside, name); !copied) return pass(copied);
  remove_tree(*base, name);
  const bool was_there = before.type == EntryType::file || before.type == EntryType::link;
  if (was_there ? !base->put(name, before) || !parent.put(name, before)
                : !remove_tree(parent, name)) {
    return fail_errno("cannot take {} out of the workspace", shown(place));
  }
  return true;
}

}  // namespace

Result<> keep_earlier_change(const HeldStore& held, const Directory& parent, const Path& place) {
  const std::string name = place.filename();
  auto inside = held.parent_of(HeldStore::Tree::inside, place);
  if (!inside) return pass(inside);
  auto base = held.parent_of(HeldStore::Tree::base, place);
  if (!base) return pass(base);
  if (inside->type_of(name) == EntryType::missing || same_tree(*inside, parent, name)) return {};
  if (same_tree(*inside, *base, name) ? !remove_tree(*inside, name) : !inside->set_aside(name)) {
    return fail_errno("cannot keep the earlier change to {}", shown(place));
  }
  return {};
}

Result<bool> hold_back(const HeldStore& held, const Directory& parent, const Path& place,
                       const WhatWasThere& what_was_there) {
  const std::string name = place.filename();
  if (const auto type = parent.type_of(name); type == EntryType::file || type == EntryType::link) {
    const auto before = what_was_there(parent, place);
    if (!before) return false;
    return hold_back_file(held, parent, place, *before);
  }
  const auto directory = child_to_search(parent, place);
  if (!directory) return false;
  directory->unlock_for(R_OK | X_OK);
  // One that fails must not shelter the others.
  Result<bool> moved = false;
  for (const auto& child : names_in({&directory})) {
    const auto one = hold_back(held, *directory, place / child, what_was_there);
    if (moved && (!one || *one)) moved = one;
    if (one && *one) ::unlinkat(directory->descriptor(), child.c_str(), AT_REMOVEDIR);
  }
  return moved;
}

}  // namespace postern::view
