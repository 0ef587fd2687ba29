// Keeps the copies of a set-up in a private home in step with the user's files. It follows no link
// there, and what it reads there decides only what happens there.
#pragma once

#include <map>
#include <set>

#include "proxy/core/json.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

// Paths are relative to the home. A stamp stands for one version of the user's file.
class HomeCopy {
 public:
  // Hold `lock_setups` for as long as this lives.
  HomeCopy(Directory home, const std::string& setup_name);

  // Whether that version has been copied, and is still there in some form. Then it stays.
  bool keep_if_current(const std::string& path, const std::string& stamp, bool is_empty);
  // Leaves it as it is, with all below it, and says whether it is a copy.
  bool keep(const std::string& path);
  // What was there, and is not an earlier copy, is kept beside it.
  Result<> write(const std::string& path, const std::string& stamp, const Entry& file);
  // The same, but only an earlier copy is replaced. With no content, it leaves no empty file.
  Result<> write_default(const std::string& path, const std::string& content);
  // Makes in a JSON file the changes since the last time, and leaves its other keys.
  Result<> merge(const std::string& path, const json::object& document);

  // Those that `write` has left as a sandbox changed them.
  const std::set<std::string>& edited() const { return edited_; }

  // Removes the copies that none of the above has named.
  Result<> finish();

 private:
  const Directory* parent_of(const Path& path, bool makes);
  // Of a regular file.
  std::optional<std::size_t> size_of(const Path& path);
  std::string read(const Path& path);
  Result<> put(const Path& path, const Entry& file);

  Directory home_;
  std::string record_;
  std::map<std::string, std::string> before_;  // stamps, by path
  std::map<std::string, std::string> after_;
  std::set<std::string> edited_;
  Path open_path_;
  std::optional<Directory> open_;
};

// Runs that start together take turns.
Result<UniqueFd> lock_setups(const Path& state_directory);
// For content that differs from its file's.
std::string stamp_of_content(std::string_view content);

}  // namespace postern::view
