// A git directory of Postern's own making, through which git reads a sandbox's objects, refs and
// index. Git never runs in a directory, or with a config, that a sandbox wrote.
#pragma once

#include <map>

#include "sandbox-glue/changes/tool.hpp"
#include "sandbox-glue/review/git_copy.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {

// By name: an object's name, or `ref: ` and another ref's.
using Refs = std::map<std::string, std::string>;

// Runs git in the host's own git directory, without its hooks.
Result<std::string> host_git(const Path& git_directory, std::vector<std::string> words,
                             std::string_view input = {});
Result<Refs> host_refs(const Path& repository);

class CleanView {
 public:
  // It has the sandbox's objects and the host's, and replaces any other view of this copy.
  static Result<CleanView> make(const GitCopy& copy, const Path& repository);

  std::size_t hash_size() const { return git_hash_size(small_file(directory_ / "config")); }
  // `index` is from `add_index`.
  Result<std::string> git(std::vector<std::string> words, std::string_view input = {},
                          const Path& index = {}) const;
  // Of the repository at that path in `base` or `inside`.
  Result<Refs> refs_of(const Path& git_directory) const;
  // Copies that directory's index, if it has one, and gives the copy's path.
  Result<Path> add_index(const Path& git_directory) const;

  // Gives the host what it lacks of these objects and all that they lead to. Git hashes and checks
  // each, and that none is missing. A name that no object has is passed over.
  Result<> send(const std::set<std::string>& tips, const Path& index = {}) const;
  // The same, and the host gets the ends of history that a shallow fetch has moved.
  Result<> send_history(std::set<std::string> tips) const;
  // The same for every object of the sandbox's, even one that nothing leads to.
  Result<> send_all() const;

 private:
  CleanView(const GitCopy& copy, Path repository)
      : copy_(&copy), repository_(std::move(repository)), directory_(copy.directory() / "clean") {}

  enum class Objects { both, host };
  ToolCall call(Objects objects, std::vector<std::string> words, const Path& index = {}) const;
  Result<std::set<std::string>> existing(Objects objects, const std::set<std::string>& names) const;
  Result<> link_objects() const;
  Result<> transfer(const std::string& revisions, const Path& index) const;

  const GitCopy* copy_;
  Path repository_;
  Path directory_;
};

}  // namespace postern::view
