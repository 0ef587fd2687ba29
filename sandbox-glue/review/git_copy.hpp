// One repository's private git directory, as it lies in the project's store.
#pragma once

#include <set>

#include "sandbox-glue/changes/content.hpp"
#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/review/record.hpp"

namespace postern::view {

// In a live workspace commits come over as the run ends. Under review they wait for `changes`.
enum class GitMode { live, review };
BOOST_DESCRIBE_ENUM(GitMode, live, review)

struct GitCopyRecord {
  int version = 1;
  Path place;  // the host's git directory
  GitMode mode = GitMode::live;
  std::vector<Path> writable;
  std::vector<Path> lifted;  // what `--write` names within it
  bool has_roaming_secret = false;
  std::vector<Path> borrowed;    // the host's directories that are shown read-only, not copied
  std::optional<Path> checkout;  // the run's own, even if only a part of it is writable
};
BOOST_DESCRIBE_STRUCT(GitCopyRecord, (),
                      (version, place, mode, writable, lifted, has_roaming_secret, borrowed,
                       checkout))

// What shares objects and refs: the repository itself, or a submodule's. Paths are the host's.
struct CopiedRepository {
  Path place;
  std::vector<Path> worktrees;  // the git directory of each, `place` first
};

// It has the trees `base` and `inside`, as the store does, and is locked while this lives.
class GitCopy {
 public:
  // Of a config file: the text that the sandbox starts with.
  using ShowSettings = std::function<Result<std::string>(const Path& place)>;

  static Result<GitCopy> make(const HeldStore& store, const Path& place, GitMode mode,
                              const GitPlan& plan, const ShowSettings& settings);
  // Those that no process is using. For a `run --review`, `awaited` has it wait for that mode's.
  static Result<std::vector<GitCopy>> unused(const HeldStore& store,
                                             std::optional<GitMode> awaited = {});

  const GitCopyRecord& record() const { return record_; }
  const Path& directory() const { return directory_; }
  Path base(const Path& place) const { return directory_ / "base" / place.relative_path(); }
  Path inside(const Path& place) const { return directory_ / "inside" / place.relative_path(); }
  // Where a borrowed directory appears.
  static Path mount_point_of(const Path& borrowed);

  bool is_writable(const Path& place) const { return lies_in(record_.writable, place); }
  // Submodules first, and new ones included.
  std::vector<CopiedRepository> repositories() const;
  void remove() const;

 private:
  GitCopy(Path directory, UniqueFd lock, GitCopyRecord record)
      : directory_(std::move(directory)), lock_(std::move(lock)), record_(std::move(record)) {}

  struct Maker;
  void find_modules(const Path& place, int room, std::vector<CopiedRepository>& found) const;
  void add_repository(const Path& place, int room, std::vector<CopiedRepository>& found) const;

  Path directory_;
  UniqueFd lock_;
  GitCopyRecord record_;
};

// As in `GitViews`, each run in a live workspace holds a shared lock on the host's git directory.
UniqueFd open_to_share(const Path& git_directory);
bool is_only_user(const UniqueFd& shared);

bool is_git_settings_name(const Path& name);
// Sorted, and none if it is no directory.
std::set<std::string> names_at(const Path& place);

}  // namespace postern::view
