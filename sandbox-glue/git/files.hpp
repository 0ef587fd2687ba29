// Git's directories as a sandbox sees them. Each operation goes by the role of its path. Nothing
// here runs at the same time as anything else, so what was judged is what the host gets.
#pragma once

#include "sandbox-glue/git/held_files.hpp"
#include "sandbox-glue/git/judged_files.hpp"
#include "sandbox-glue/git/masking.hpp"

namespace postern::view {

class GitFiles {
 public:
  struct Opened {
    UniqueFd file;
    bool is_draft = false;  // the host gets none of it but through `land`
    Masking masking;        // for what is read from it
  };

  GitFiles(Territory& territory, GitQuestions ask)
      : territory_(territory), judged_(territory, locks_, std::move(ask)) {}

  Answer<FileStatus> status(std::string_view path);
  Answer<std::string> read_link(std::string_view path);
  std::vector<Listed> list(std::string_view path);
  Answer<Opened> open(std::string_view path, int flags, mode_t mode = 0);
  Answer<> land(std::string_view path, int draft);

  Answer<> make_directory(std::string_view path, mode_t mode);
  Answer<> make_link(std::string_view path, const char* target);
  Answer<> remove(std::string_view path, bool is_directory);
  // Gives whether `from` was a lock, whose file the sandbox must not write from then on.
  Answer<bool> rename(std::string_view from, std::string_view to);
  Answer<> set_mode(std::string_view path, mode_t mode);
  Answer<> set_times(std::string_view path, const timespec* times);

 private:
  GitPlace place_of(std::string_view path, bool is_directory) const;
  // Of what is there now.
  GitPlace place_of(std::string_view path) const;
  std::optional<std::string_view> made_up_text(std::string_view path, const GitPlace& place) const;
  Masking masking_at(std::string_view path, const GitPlace& place) const;
  Answer<UniqueFd> open_to_read(std::string_view path, int flags);
  Answer<Opened> open_draft(std::string_view path, const GitPlace& place, int flags, mode_t mode);
  // The tree in which the sandbox may change it.
  Answer<const Subtree*> tree_to_change(std::string_view path, const GitPlace& place);
  Answer<> may_change(std::string_view path, const GitPlace& place) const;
  Answer<> may_remove(std::string_view path, const GitPlace& place) const;
  Answer<> move_by_copy(std::string_view from, std::string_view to);

  Territory& territory_;
  HeldFiles held_{territory_};
  GitLocks locks_{territory_};
  JudgedFiles judged_;
};

// The owner keeps access, without which the host's git would look for a repository elsewhere.
mode_t allowed_mode(mode_t mode, bool is_directory);

}  // namespace postern::view
