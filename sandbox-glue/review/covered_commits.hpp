// Finds the sandbox's commits that have placeholders for a file of the host's.
#pragma once

#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/review/clean_view.hpp"

namespace postern::view {

// For each of the `tips` whose new history adds or changes a covered file of one of the
// `checkouts`, the path of such a file.
Result<std::map<std::string, std::string>> find_covered_commits(const CleanView& view,
                                                                const Path& repository,
                                                                const std::set<std::string>& tips,
                                                                const CoveredFiles& covered,
                                                                const std::vector<Path>& checkouts);

// The lines with which `git log --stdin` leaves out the history that the host has.
Result<std::string> without_hosts_history(const Path& repository);

}  // namespace postern::view
