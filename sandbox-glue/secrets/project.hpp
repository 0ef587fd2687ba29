// The secrets in the files that one project's sandboxes see.
#pragma once

#include <map>
#include <set>

#include "sandbox-glue/project/sharing.hpp"
#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/secrets/rewrite.hpp"

namespace postern::view {

struct CoveredSecret : ReplacedSecret {
  // No sandbox can have written the value, its name or its host.
  bool vouched = false;
};

struct CoveredFile {
  SecretFormat format;
  std::vector<CoveredSecret> secrets;
};

std::optional<SecretFormat> format_at(const Path& place);

// The key of a directory that was, or is, a project of its own.
struct OtherKey {
  Path directory;
  Path doubted;
  Secret key;
  bool is_former;  // the directory has joined this project
};

// For one thread. It stores its key, and never a real value.
class ProjectSecrets {
 public:
  // Each of `reveal` is a variable's name, or else a path or glob from the project.
  static Result<ProjectSecrets> open(const Path& state_directory, const Path& project,
                                     std::vector<std::string> reveal = {}, const Path& home = {});

  // A `CoverSecrets`. It also takes git's `config` files, whose tokens are injected only if their
  // text has come through here.
  std::optional<std::string> cover(const Path& place, std::string_view text, Author author);
  // For a secret that the caller has found in the file at `place`, and replaces itself. `files` has
  // it under `label`. Nothing if it is revealed, or is a placeholder.
  std::optional<std::string> cover_one(const Path& label, const Path& place, SecretFormat format,
                                       const FoundSecret& found, Author author);
  bool reveals(const Path& place, const std::string& name) const;
  // As `restore_text`. Whatever was revealed, restoring what was shown gives `real`.
  Result<std::string> restore(const Path& place, std::string_view real,
                              std::string_view edited) const;

  const Path& project() const { return project_; }
  const Sharing& sharing() const { return sharing_; }
  const std::vector<OtherKey>& other_keys() const { return other_keys_; }
  // For `cover_text` in another process.
  const Secret& key() const { return key_; }
  // As `cover` last saw each.
  const std::map<Path, CoveredFile>& files() const { return files_; }
  // It is revealed, or one of the files has it where it is no secret.
  bool is_in_view(const Secret& value) const;
  // Called whenever `files` has changed.
  void on_change(std::function<void()> listener) { on_change_ = std::move(listener); }

  // One line that names what was replaced, or empty.
  std::string summary() const;

 private:
  ProjectSecrets() = default;
  bool vouches_for(const FoundSecret& secret, Author author);
  bool is_doubted_elsewhere(const FoundSecret& secret) const;
  std::string fingerprint(std::string_view text) const;

  Path project_;
  Sharing sharing_;
  Path directory_;
  Secret key_;
  std::vector<OtherKey> other_keys_;
  std::vector<std::string> revealed_names_;
  std::vector<Path> revealed_paths_;
  std::set<std::string> revealed_;         // these three hold fingerprints
  std::set<std::string> revealed_copies_;  // by `cover_one`, so the private home has them
  std::set<std::string> vouched_;
  std::size_t doubts_noted_ = 0;
  std::map<Path, Secret> shown_;  // the text of the first few dotenv files, with their samples
  std::map<Path, CoveredFile> files_;
  std::function<void()> on_change_;
};

}  // namespace postern::view
