#include "sandbox-glue/project/lagging_files.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/notes.hpp"

namespace postern::view {
namespace {

std::string index_bytes_in(const Path& git_directory) {
  const Path file = git_directory / "index";
  return is_file(file) ? read_file(file, std::size_t{256} << 20U).value_or("") : "";
}

// An empty `object` stands for no file.
bool is_as_staged(const Path& place, const std::string& object) {
  if (object.empty()) return is_missing(place);
  const auto content = small_file(place);
  const auto blob = fmt::format("blob {}{}{}", content.size(), '\0', content);
  return is_file(place) && (object == sha1(blob) || object == sha256(blob));
}

}  // namespace

LaggingFiles::LaggingFiles(Path checkout)
    : checkout_(std::move(checkout)),
      git_directory_(git_directory_of(checkout_).value_or(checkout_ / ".git")),
      first_index_(index_bytes_in(git_directory_)) {}

std::optional<std::string> LaggingFiles::warning(const Mounts& mounts) const {
  const auto last_index = index_bytes_in(git_directory_);
  if (last_index == first_index_) return std::nullopt;
  const auto hash_size = hash_size_in(git_directory_);
  std::map<std::string, std::pair<std::string, std::string>> objects;
  for (const bool is_first : {true, false}) {
    std::ignore = edit_git_index(is_first ? first_index_ : last_index, hash_size, IndexAuthor::host,
                                 [&](const IndexItem& item) {
                                   if (item.is_gitlink) return;
                                   auto& [first, last] = objects[std::string(item.path)];
                                   (is_first ? first : last) = item.object;
                                 });
  }
  std::vector<Path> lagging;
  for (const auto& [path, versions] : objects) {
    if (versions.first == versions.second) continue;
    Path place = tidy(checkout_ / path);
    if (!mounts.is_writable(place) && is_as_staged(place, versions.first)) {
      lagging.push_back(std::move(place));
    }
  }
  if (lagging.empty()) return std::nullopt;
  return fmt::format(
      "git's index has changed for {}, which the sandbox could not write; `git restore` that "
      "outside, or `git commit -a` will undo the change. Run in {} to let git update the whole "
      "checkout",
      first_few(lagging, checkout_), shown(checkout_));
}

}  // namespace postern::view
