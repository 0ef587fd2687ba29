// What happens in the workspace's directories, from inotify.
#pragma once

#include <map>
#include <set>

#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

class DirectoryEvents {
 public:
  struct Change {
    Path place;  // by the directory's path when it was last added
    bool is_new_directory;
    bool is_written;  // it was closed after writing, or renamed to this name
  };

  DirectoryEvents();

  // Where inotify has run out, this does nothing.
  void add(const Path& directory);
  // The same, and notes who looks at its files.
  void add_with_readers(const Directory& directory);

  // Finishes when there may be changes to take.
  Task<> ready();
  std::vector<Change> take();
  // For a file that has just been covered: whether anyone but its writer has opened it, under any
  // name, or may have. Both sides' readers look alike. Later ones don't count.
  bool was_read_before_cover(const Directory& directory, const std::string& name);

  void close();
  int descriptor() const { return inotify_.get(); }
  std::size_t size() const { return paths_.size(); }

 private:
  using File = std::pair<int, std::string>;
  struct Uses {
    int opens = 0;
    bool was_read = false;
    bool is_covered = false;  // the mount moves with it
  };

  int watch(const Path& path, std::uint32_t events);
  void note_use(const File& file, std::uint32_t mask, std::uint32_t cookie);

  UniqueFd inotify_;
  std::optional<Watch> readiness_;
  std::map<int, Path> paths_;
  std::map<Directory::Identity, int> with_readers_;
  std::map<File, Uses> uses_;  // of files that were made during the run
  std::uint32_t last_cookie_ = 0;
  Uses last_moved_;
};

}  // namespace postern::view
