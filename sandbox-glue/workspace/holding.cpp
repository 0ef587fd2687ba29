#include "sandbox-glue/workspace/holding.hpp"

#include <fcntl.h>

#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

Result<bool> hold_back_file(const HeldStore& held, const Covering& covering,
                            const Directory& parent, const Path& place, const Entry& before) {
  const std::string name = place.filename();
  auto inside = held.parent_of(HeldStore::Tree::inside, place);
  if (!inside) return pass(inside);
  auto base = held.parent_of(HeldStore::Tree::base, place);
  if (!base) return pass(base);
  if (auto kept = held.keep_original(parent, place); !kept) return pass(kept);
  if (auto copied = copy_covered(covering, parent, *inside, place); !copied) return pass(copied);
  remove_tree(*base, name);
  const bool was_there = before.type == EntryType::file || before.type == EntryType::link;
  if (was_there ? !base->put(name, before) || !parent.put(name, before)
                : !remove_tree(parent, name)) {
    return fail_errno("cannot take {} out of the workspace", shown(place));
  }
  return true;
}

}  // namespace

Result<> copy_covered(const Covering& covering, const Directory& from, const Directory& to,
                      const Path& place) {
  const std::string name = place.filename();
  if (const auto directory = from.child(name)) {
    if (to.type_of(name) != EntryType::directory) to.put(name, {.type = EntryType::directory});
    const auto copy = to.child(name);
    if (!copy) return fail_errno("cannot copy {}", shown(place));
    if (is_work_within_setting(place)) return {};
    // What goes while it is copied is not missed, and what comes is taken next.
    for (const auto& child : names_in({&directory})) {
      std::ignore = copy_covered(covering, *directory, *copy, place / child);
    }
    return {};
  }
  Entry file = may_hold_secrets(name) ? from.read(name) : Entry();
  if (file.type != EntryType::file) return copy_tree(from, to, name);
  file.content = covering.cover_unseen(place, file.content).value_or(file.content);
  if (to.type_of(name) == EntryType::directory) to.set_aside(name);
  if (!to.put(name, file)) return fail_errno("cannot copy {}", shown(place));
  return {};
}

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

Result<bool> hold_back(const HeldStore& held, const Covering& covering, const Directory& parent,
                       const Path& place, const WhatWasThere& what_was_there) {
  const std::string name = place.filename();
  if (const auto type = parent.type_of(name); type == EntryType::file || type == EntryType::link) {
    const auto before = what_was_there(parent, place);
    if (!before) return false;
    return hold_back_file(held, covering, parent, place, *before);
  }
  const auto directory = child_to_search(parent, place);
  if (!directory) return false;
  directory->unlock_for(R_OK | X_OK);
  // One that fails must not shelter the others.
  Result<bool> moved = false;
  for (const auto& child : names_in({&directory})) {
    const auto one = hold_back(held, covering, *directory, place / child, what_was_there);
    if (moved && (!one || *one)) moved = one;
    if (one && *one) ::unlinkat(directory->descriptor(), child.c_str(), AT_REMOVEDIR);
  }
  return moved;
}

}  // namespace postern::view
