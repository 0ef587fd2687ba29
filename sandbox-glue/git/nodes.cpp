#include "sandbox-glue/git/nodes.hpp"

#include <algorithm>

namespace postern::view {

bool GitNode::is(const FileStatus& other) const {
  return (status.st_mode & S_IFMT) == (other.st_mode & S_IFMT) &&
         (S_ISDIR(other.st_mode) ||
          (status.st_dev == other.st_dev && status.st_ino == other.st_ino));
}

GitHandle* GitNode::writer() {
  const auto found = std::ranges::find_if(handles, &GitHandle::is_writable);
  return found == handles.end() ? nullptr : &*found;
}

GitNode* GitNodes::find(const std::string& path) {
  const auto found = current_.find(path);
  return found == current_.end() ? nullptr : &at(found->second);
}

GitNodes::Id GitNodes::look_up(const std::string& path, const FileStatus& status) {
  Id& id = current_[path];
  if (id == 0 || !at(id).is(status)) {
    id = ++last_;
    nodes_[id].path = path;
  }
  GitNode& node = at(id);
  node.status = status;
  ++node.lookups;
  return id;
}

void GitNodes::forget(Id id, std::uint64_t lookups) {
  const auto node = nodes_.find(id);
  if (node == nodes_.end()) return;
  node->second.lookups -= std::min(lookups, node->second.lookups);
  if (node->second.lookups > 0 || !node->second.handles.empty()) return;
  if (find(node->second.path) == &node->second) drop(node->second.path);
  nodes_.erase(node);
}

void GitNodes::move(const std::string& from, const std::string& to) {
  drop(to);
  auto entry = current_.extract(from);
  if (!entry) return;
  at(entry.mapped()).path = entry.key() = to;
  current_.insert(std::move(entry));
}

}  // namespace postern::view
