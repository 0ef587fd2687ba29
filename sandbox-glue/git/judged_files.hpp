// The files of a git directory that both sides share, and that are read whole on their way across:
// configs, indexes, and small texts such as HEAD.
#pragma once

#include "sandbox-glue/git/config_verdict.hpp"
#include "sandbox-glue/git/locks.hpp"

namespace postern::view {

class JudgedFiles {
 public:
  // Gives the text with placeholders for its secrets.
  using Cover = std::function<std::optional<std::string>(std::string_view, std::string_view)>;

  JudgedFiles(Territory& territory, GitLocks& locks, Cover cover)
      : territory_(territory), locks_(locks), cover_(std::move(cover)) {}

  // The file as the sandbox sees it, for reading. It is the same file for as long as it is
  // unchanged.
  Answer<UniqueFd> show(std::string_view path, const GitPlace& place);
  // A file with that text, as above.
  Answer<UniqueFd> show_text(std::string_view path, std::string_view text, const FileStatus& like);
  // Gives the host what it may have of `file`. If `lock` is set, that is the sandbox's name for the
  // file, and is gone afterwards; nothing may be written to it from then on.
  Answer<> land(std::string_view path, const GitPlace& place, int file, std::string_view lock = {});
  Answer<> remove(std::string_view path);

 private:
  struct Shown {
    FileStatus like{};
    std::string text;  // not of an index
    UniqueFd file;     // none for an index that is shown as it is
  };
  struct Config {
    std::string host;
    std::string covered;
    std::string inside;
  };

  Answer<UniqueFd> show_index(std::string_view path, const GitPlace& place);
  Answer<Config> read_config(std::string_view path);
  Answer<std::string> covered(std::string_view path, const std::string& text);
  std::size_t hash_size_of(const GitPlace& place) const;

  Answer<> land_index(std::string_view path, const GitPlace& place, std::string_view bytes,
                      const FileStatus& status, std::string_view lock);
  Answer<> land_config(std::string_view path, const GitPlace& place, std::string_view text,
                       mode_t mode);
  Answer<> land_text(std::string_view path, const GitPlace& place, std::string_view text,
                     mode_t mode);
  ConfigTerms terms_of(std::string_view path, const GitPlace& place) const;
  void note_remotes(std::string_view path, const std::vector<SettingChange>& shared);
  Answer<> hold_config(std::string_view path, const std::string& base, const std::string& inside);
  std::unexpected<int> refused(std::string_view path, std::string_view reason);

  Territory& territory_;
  GitLocks& locks_;
  Cover cover_;
  std::map<std::string, Shown, std::less<>> shown_;
  std::map<std::string, std::pair<std::string, std::string>, std::less<>> covers_ =
      territory_.plan().configs;
  std::map<std::string, std::set<std::string>, std::less<>> own_remotes_;  // by config
};

}  // namespace postern::view
