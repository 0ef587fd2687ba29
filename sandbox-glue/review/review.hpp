// What a run says about its project's review.
#pragma once

#include "sandbox-glue/review/overlay.hpp"

namespace postern::view {

// For a run without `--review`.
std::optional<std::string> pending_review_warning(const HeldStore& store);

// For when the sandbox has ended and `PrivateGit` has finished. Gives lines for the user.
std::vector<std::string> finish_review(Overlay& overlay, const HeldStore& store,
                                       const Path& project);

// Without the directories that are added or deleted along with something in them.
std::vector<Change> worth_listing(std::vector<Change> changes);

}  // namespace postern::view
