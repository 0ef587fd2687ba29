// Copies the user's files and folders into a private home, with placeholders for their secrets.
#pragma once

#include <set>

#include "sandbox-glue/agent/document_secrets.hpp"
#include "sandbox-glue/agent/home_copy.hpp"
#include "sandbox-glue/agent/sources.hpp"
#include "sandbox-glue/secrets/project.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// A `path` is relative to the home inside, and a `place` is the host's and has no links.
class FileCopier {
 public:
  FileCopier(const SetupSources& sources, const Mounts& mounts, ProjectSecrets& secrets,
             HomeCopy& copy);

  Result<> copy(const std::string& path, const Path& place);
  // Whether the sandbox sees a mount there, and not the private home.
  bool is_mounted_over(const Path& path) const;
  bool has_copied(const std::string& path) const { return copied_.contains(path); }
  std::size_t count() const { return copied_.size(); }
  StandIn stand_in(const std::string& path, const Path& place, SecretFormat format) const;
  void refuse(const Path& named, std::string_view why);
  // One line for each of the first few files that were left out.
  std::vector<std::string> warnings() const;

 private:
  Result<> copy_entry(const std::string& path, const Path& place, std::vector<Path>& above);
  Result<> copy_folder(const std::string& path, const Path& place, std::vector<Path>& above);
  // Nothing if it has no secret, covered or revealed.
  std::optional<std::string> covered(const std::string& path, const Path& place,
                                     std::string_view text) const;

  const SetupSources& sources_;
  ProjectSecrets& secrets_;
  HomeCopy& copy_;
  std::vector<Path> mounted_;
  std::set<std::string> copied_;
  std::size_t entries_ = 0;
  std::size_t bytes_ = 0;
  bool is_full_ = false;
  std::vector<std::string> refusals_;
};

// The secrets of a program or a text, in which only a value's looks can tell one.
std::vector<FoundSecret> evident_secrets(const Path& name, std::string_view text);
bool has_script_extension(const Path& name);

}  // namespace postern::view
