// What the kernel has looked up and opened in git's views.
#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "sandbox-glue/git/masking.hpp"
#include "sandbox-glue/git/subtree.hpp"

namespace postern::view {

struct GitHandle {
  UniqueFd file;
  bool is_writable = false;
  bool is_draft = false;
  bool is_written = false;  // since it last landed
  bool is_changed = false;  // that, or it was made or cut short
  Masking masking;
};

// The kernel keeps one cache for each, so a file that takes another's name gets a node of its own.
// A directory keeps its node, and with it whatever is mounted there.
struct GitNode {
  std::string path;
  FileStatus status{};
  std::optional<FileStatus> cached;  // the version whose pages the kernel has
  std::uint64_t lookups = 0;
  std::list<GitHandle> handles;

  bool is(const FileStatus& other) const;
  GitHandle* writer();
};

class GitNodes {
 public:
  using Id = std::uint64_t;

  // The kernel names only nodes that it has not forgotten.
  GitNode& at(Id id) { return nodes_.at(id); }
  GitNode* find(const std::string& path);
  Id look_up(const std::string& path, const FileStatus& status);
  void forget(Id id, std::uint64_t lookups);
  void move(const std::string& from, const std::string& to);
  void drop(const std::string& path) { current_.erase(path); }

 private:
  std::unordered_map<Id, GitNode> nodes_;
  std::unordered_map<std::string, Id> current_;
  Id last_ = 1;  // the root's
};

}  // namespace postern::view
