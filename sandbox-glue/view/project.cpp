#include "sandbox-glue/view/project.hpp"

#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {

Project find_project(const Path& working_directory) {
  const Path here = resolve(working_directory).path;
  const Path checkout = checkout_above(here / ".git");
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory) return {here, here};
  const Path common = common_directory_of(*git_directory);
  if (common == *git_directory || !acknowledges(*git_directory, checkout)) {
    return {checkout, checkout};
  }
  return {checkout, common.filename() == ".git" ? common.parent_path() : common};
}

}  // namespace postern::view
