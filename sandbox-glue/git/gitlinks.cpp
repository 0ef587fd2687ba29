#include "sandbox-glue/git/gitlinks.hpp"

#include <fcntl.h>

#include <thread>

#include "sandbox-glue/git/subtree.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

Result<> set_parking(const Path& git_directory,
                     const std::function<bool(const IndexItem&)>& wanted) {
  return change_git_file(git_directory / "index", [&](std::string_view index) {
    auto edited = edit_git_index(index, hash_size_in(git_directory), IndexAuthor::host,
                                 [&](IndexItem& item) { item.is_parked = wanted(item); });
    return edited ? std::move(edited->bytes) : std::nullopt;
  });
}

}  // namespace

std::size_t hash_size_in(const Path& git_directory) {
  return git_hash_size(small_file(common_directory_of(git_directory) / "config"));
}

bool visit_git_index(const Path& git_directory,
                     const std::function<void(const IndexItem&)>& visit) {
  const auto read = [&](const std::string& name) -> std::string {
    const UniqueFd file(::open((git_directory / name).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    const auto index = MappedFile::map(file.get());
    if (!index) return {};
    const auto edited =
        edit_git_index(index->bytes(), hash_size_in(git_directory), IndexAuthor::host, visit);
    return edited ? edited->shared_index : "";
  };
  const auto shared = read("index");
  if (!shared.empty()) read(shared);
  return !shared.empty();
}

Result<> park_gitlinks(const Path& git_directory, const IndexPaths& trusted) {
  return set_parking(git_directory, [&](const IndexItem& item) {
    return item.is_gitlink && !trusted.contains(item.path);
  });
}

Result<> release_gitlinks(const Path& git_directory) {
  bool has_parked = false;
  visit_git_index(git_directory, [&](const auto& item) { has_parked |= item.is_parked; });
  if (!has_parked) return {};
  auto done = set_parking(git_directory, [](const IndexItem& /*item*/) { return false; });
  if (done) return done;
  return fail("git ignores changes in new submodules until the next run ends: {}",
              done.error().message);
}

Result<> change_git_file(
    const Path& file, const std::function<std::optional<std::string>(std::string_view)>& change) {
  const auto directory = Directory::open(file.parent_path());
  if (!directory) return fail_errno("cannot change {}", shown(file));
  const Subtree files(directory->descriptor(), file.parent_path());
  const auto lock = file.native() + ".lock";
  for (int tries = 0; !files.open(lock, O_WRONLY | O_CREAT | O_EXCL, 0600); ++tries) {
    if (errno != EEXIST) return fail_errno("cannot make {}", shown(lock));
    if (tries == 400) return fail("{} is in the way; remove it if no git is running", shown(lock));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const auto done = [&]() -> Answer<> {
    auto opened = files.open(file.native(), O_RDONLY);
    if (!opened) return pass(opened);
    const auto status = status_of(opened->get());
    const auto content = MappedFile::map(opened->get());
    if (!status || !content) return refuse(EINVAL);
    const auto changed = change(content->bytes());
    return changed ? files.replace(file.native(), *changed, 0600, &*status) : Answer<>();
  }();
  std::ignore = files.remove(lock, false);
  if (done) return {};
  errno = done.error();
  return fail_errno("cannot change {}", shown(file));
}

}  // namespace postern::view
