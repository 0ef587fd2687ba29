// Which files have their secrets covered, and as what: all but those that git tracks.
#pragma once

#include <map>

#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/workspace/path_list.hpp"

namespace postern::view {

// A sandbox can rename a file, link to it, add it to the index or move it into a package. So one
// that has been covered is known from then on, by its place and by its birth.
class Covering {
 public:
  Covering(const HeldStore& held, CoverSecrets cover);

  // The runs of a project share their copies, so this fails while one reveals other secrets.
  Result<> begin_use(std::vector<std::string> reveal);

  // From now on git can write files that its index gets only later. `private_objects` are those of
  // the sandbox's own git directories, which a clone can borrow.
  void expect_checkouts(std::vector<Path> private_objects) {
    private_objects_ = std::move(private_objects);
  }
  bool leaves_alone(const Path& place, std::string_view text);
  bool is_tracked(const Path& place);
  // The name that tells how to read it. `found_as` is the place, or a link that leads there.
  Path name_of(const Path& place, const Path& found_as) const;
  // Sorted. Other files may have those numbers by now.
  std::vector<ino_t> known_inodes() const;

  // The text for the sandbox, if that differs.
  Result<std::optional<std::string>> cover(const Path& place, const Path& name,
                                           std::string_view text, Author author);
  // For text that is not the host's file as it stands.
  std::optional<std::string> cover_unseen(const Path& name, std::string_view text) const {
    return cover_(name, text, Author::unknown);
  }
  void note_tracked(const Path& name, std::string_view text) const {
    cover_(name, text, Author::repository);
  }
  // Calls `tell` with each file that this run has covered, and from now on before it covers one.
  void follow(std::function<void(const Path&)> tell) {
    for (const auto& place : covered_now_) tell(place);
    on_cover_ = std::move(tell);
  }

 private:
  bool has_come_from_git(const Path& place, std::string_view text) const;

  CoverSecrets cover_;
  std::optional<std::vector<Path>> private_objects_;
  Path list_;
  UniqueFd reveal_lock_;
  std::map<std::string, Path> names_;  // by place and by birth
  std::set<Path> covered_now_;
  std::function<void(const Path&)> on_cover_;
  std::map<Path, std::set<std::string>> tracked_;  // by checkout; only secrets and settings
};

}  // namespace postern::view
