// Moves a tree of mounts, with all that protects it, from a stage into a sandbox that runs.
#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/stage.hpp"

namespace postern::view {

// Mounts that are attached nowhere. They follow their stage.
struct Cutting {
  UniqueFd tree;
  std::vector<UniqueFd> anchors;  // copies that keep its mount points from being moved
};

// Does what bubblewrap would do with `mounts`, which has `place` and what lies below it.
Result<Cutting> take_cutting(const Stage& stage, const Mounts& mounts, const Path& place,
                             const Path& empty_file);

struct GraftSite {
  int user_namespace;
  const AnchoredNamespace& anchored;
  int sandbox_namespace;
  Path place;
  bool is_in_scaffold;  // which is read-only, but Postern's to add to
};

// The anchors go first, so the tree is never within reach without them.
Result<> graft(const Cutting& cutting, const GraftSite& site);

}  // namespace postern::view
