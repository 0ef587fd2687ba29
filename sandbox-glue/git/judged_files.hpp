// The files of a git directory that both sides share, and that are read whole on their way across:
// configs, indexes, and small texts such as HEAD.
#pragma once

#include <chrono>

#include "sandbox-glue/git/config_verdict.hpp"
#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/git/locks.hpp"

namespace postern::view {

// What only Postern can tell the server. Each gives nothing if it is gone.
struct GitQuestions {
  // The text of the config at that path, with placeholders for its secrets.
  std::function<std::optional<std::string>(std::string_view, std::string_view)> cover;
  // Those of the paths in that git directory's checkout that this run has covered.
  std::function<std::optional<IndexPaths>(std::string_view, const IndexPaths&)> covered_among;
};

class JudgedFiles {
 public:
  JudgedFiles(Territory& territory, GitLocks& locks, GitQuestions ask)
      : territory_(territory), locks_(locks), ask_(std::move(ask)) {}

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
    // Of an index with a fence: the entries that were left out of it, and when that was settled.
    IndexPaths edited;
    std::chrono::steady_clock::time_point looked;
  };
  struct Config {
    std::string host;
    std::string covered;
    std::string inside;
  };

  Answer<UniqueFd> show_index(std::string_view path, const GitPlace& place);
  void follow_covered_files();
  Answer<IndexPaths> covered_among(const GitPlace& place, const IndexPaths& paths) const;
  Result<EditedIndex> without_placeholders(std::string_view path, const GitPlace& place,
                                           std::string_view index, const IndexPaths& covered);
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
  GitQuestions ask_;
  CoveredFiles covered_files_;
  off_t covered_list_size_ = 0;
  std::map<std::string, Shown, std::less<>> shown_;
  // By index: the entries within a fence that the host itself skips.
  std::map<std::string, IndexPaths, std::less<>> own_skips_;
  std::map<std::string, std::pair<std::string, std::string>, std::less<>> covers_ =
      territory_.plan().configs;
  std::map<std::string, std::set<std::string>, std::less<>> own_remotes_;  // by config
};

}  // namespace postern::view
