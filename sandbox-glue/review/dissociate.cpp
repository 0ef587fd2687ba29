#include "sandbox-glue/review/dissociate.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/git/survey.hpp"
#include "sandbox-glue/review/git_copy.hpp"

namespace postern::view {

Result<> dissociate(const Path& git_directory, const std::vector<Path>& lenders) {
  const auto file = git_directory / "objects/info/alternates";
  const auto alternates = read_kept_content(file);
  if (!alternates.is_text()) return {};
  std::string kept;
  bool has_borrowed = false;
  for (const auto line : split(alternates.bytes, '\n')) {
    const auto lender = std::ranges::find(lenders, tidy(line), GitCopy::mount_point_of);
    if (lender == lenders.end()) {
      if (!line.empty()) append_all(kept, {line, "\n"});
      continue;
    }
    const auto from = open_directory(*lender);
    const auto to = open_directory(git_directory / "objects");
    if (!from || !to) return fail_errno("cannot copy {}", shown(*lender));
    for (const auto& name : names_in({&from})) {
      if (name == "info") continue;
      if (auto copied = copy_tree(*from, *to, name); !copied) return copied;
    }
    kept += small_file(*lender / "info/alternates");
    has_borrowed = true;
  }
  if (!has_borrowed) return {};
  return put_content(file, kept.empty() ? Content() : file_with(std::move(kept)));
}

std::vector<Path> git_directories_among(const Scan& found) {
  std::vector<Path> tops = found.git_directories;
  for (const auto& checkout : found.checkouts) tops.push_back(checkout / ".git");
  std::vector<Path> all;
  for (const auto& top : tops) {
    if (open_directory(top)) std::ranges::move(git_directories_in(top), std::back_inserter(all));
  }
  return all;
}

}  // namespace postern::view
