// The sandbox's mount table. Whatever it shows of the host has the same path inside, and no path in
// the table has a link in it.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/anchor.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

enum class MountKind {
  read_only,
  writable,
  private_home,  // `text` is the directory that holds it
  scratch,       // an empty tmpfs
  scaffold,      // the same, but read-only once what lies in it has been mounted
  masked,
  file,           // `text` is the content
  copy,           // like `file`, but writable; only within `scratch`
  followed_file,  // read-only; `text` is the file of the host's that it shows
  link,           // `text` is the target
  proc,
  dev,
  device,  // one of the host's, or a directory of them
};

struct Mount {
  MountKind kind;
  std::string text;
};

// For bubblewrap to read or write, from its start.
Result<UniqueFd> memory_file(std::string_view content);

struct MountArguments {
  std::vector<std::string> arguments;
  std::vector<UniqueFd> descriptors;
};

class Mounts {
 public:
  void add(const Path& place, MountKind kind, std::string text = {});
  // Makes the links on the way to something work inside too.
  void add_links(const Resolved& resolved);
  // Shows `content` in place of the file that `path` leads to, or as a new file if that is in no
  // directory of the host.
  Result<> add_file(const Path& path, std::string content);
  // Makes it look empty, if it is in view, and removes every mount below it.
  void mask(const Path& place);
  void keep_only(const std::function<bool(const Path&, MountKind)>& is_kept);

  bool shows(const Path& place) const;
  bool is_writable(const Path& place) const;
  // The project's other sandboxes can write there, even if this one can't.
  void distrust(Path checkout) { distrusted_ = std::move(checkout); }
  bool may_be_planted(const Path& place) const;
  // The first link on the way that a sandbox could point elsewhere.
  const Link* replaceable_link(const Resolved& resolved) const;
  const std::map<Path, Mount>& table() const { return table_; }

  // What is written beside `place` would vanish with the sandbox, so this makes that read-only,
  // unless it is /tmp or the like itself.
  void add_scaffold(const Path& place);
  // A mount point can't be renamed, but the directories above it can, which would leave its path
  // free for something else. This makes them mount points too.
  void pin_parents();
  Anchors anchors() const;
  // `empty_file` is what a masked file shows.
  Result<MountArguments> to_arguments(const Path& empty_file, int first_descriptor) const;

 private:
  using Row = std::pair<const Path, Mount>;
  const Row* covering(const Path& place) const;

  std::map<Path, Mount> table_;  // parents sort before their children
  std::optional<Path> distrusted_;
};

}  // namespace postern::view
