// The host's git directories as the server knows them.
#pragma once

#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/git/roles.hpp"
#include "sandbox-glue/git/subtree.hpp"

namespace postern::view {

class Territory {
 public:
  // Lines for the user go to `notes`.
  static Result<Territory> open(GitPlan plan, int notes);

  const GitPlan& plan() const { return plan_; }
  // Every directory that the server needs.
  std::vector<int> descriptors() const;

  // A `path` below is absolute, and lies in a directory that is served.
  const Subtree& host(std::string_view path) const { return root_of(path).files; }
  Subtree store() const { return {store_.get(), ""}; }
  const Subtree& base() const { return base_; }
  const Subtree& inside() const { return inside_; }

  // By the rules alone.
  GitPlace place_of(std::string_view path, bool is_directory) const;
  const KnownGitDirectory& about(const GitPlace& place) const;
  bool is_hidden(std::string_view path) const;
  bool is_lifted(std::string_view path) const;
  // Whether it could be a checkout that the sandbox has made and that lasts.
  bool may_be_checkout(const Path& place) const;
  // The host's git fills this one unasked, so it must not be where settings are.
  bool may_be_submodule(const Path& place) const;
  // Notes that the sandbox has made this worktree's git directory, for later runs too.
  void adopt_worktree(std::string_view path);
  // It is gone, so the next of that name may be the user's.
  void forget_worktree(std::string_view path);

  // Each line is told once.
  void note(std::string_view path, std::string_view text);

 private:
  struct Root {
    UniqueFd directory;
    Subtree files;
  };

  Territory(GitPlan plan, UniqueFd store, int notes);
  std::size_t index_of(std::string_view path) const;
  const Root& root_of(std::string_view path) const { return roots_[index_of(path)]; }

  GitPlan plan_;
  UniqueFd store_;
  Subtree base_;
  Subtree inside_;
  std::vector<Root> roots_;  // as in `plan_.served`
  int notes_;
  std::set<std::string> noted_;
};

}  // namespace postern::view
