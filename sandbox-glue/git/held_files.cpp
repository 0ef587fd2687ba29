#include "sandbox-glue/git/held_files.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "proxy/core/files.hpp"

namespace postern::view {
namespace {

Answer<> copy_between(const Subtree& from, const Subtree& to, std::string_view path,
                      const FileStatus& status, Masking masking = {}) {
  if (S_ISDIR(status.st_mode)) return to.make_directories(path);
  if (auto made = to.make_directories(parent_of(path)); !made) return made;
  if (S_ISLNK(status.st_mode)) {
    const auto source = from.slot(path);
    const auto copy = to.slot(path);
    std::array<char, PATH_MAX + 1> target{};
    if (!source || !copy) return refuse(EIO);
    if (::readlinkat(source->directory.get(), source->name.c_str(), target.data(), PATH_MAX) < 0) {
      return refuse();
    }
    return answer_of(::symlinkat(target.data(), copy->directory.get(), copy->name.c_str()));
  }
  auto source = from.open(path, O_RDONLY);
  if (!source) return pass(source);
  auto content = MappedFile::map(source->get());
  if (!content) return pass(content);
  const auto masked = masking ? masked_text(*masking, content->bytes()) : "";
  return to.replace(path, masking ? masked : content->bytes(), status.st_mode & 0777U, &status);
}

}  // namespace

Answer<const Subtree*> HeldFiles::source_of(std::string_view path) const {
  if (territory_.inside().status(path)) return &territory_.inside();
  if (territory_.base().status(path)) return refuse(ENOENT);
  return &territory_.host(path);
}

Answer<> HeldFiles::take_over(std::string_view path) const {
  const Subtree& host = territory_.host(path);
  if (auto made = territory_.inside().make_directories(parent_of(path)); !made) return made;
  const auto status = host.status(path);
  if (!status || source_of(path) != &host) return {};
  // In this order, since what only `base` has counts as deleted.
  auto copied = copy_between(host, territory_.inside(), path, *status,
                             masking_of(territory_.place_of(path, false)));
  if (!copied) return copied;
  return copy_between(territory_.inside(), territory_.base(), path, *status);
}

Answer<> HeldFiles::remove(std::string_view path, bool is_directory) const {
  if (auto taken = take_over(path); !taken) return taken;
  return territory_.inside().remove(path, is_directory);
}

Answer<> copy_content(int from, int to, Masking masking) {
  auto content = MappedFile::map(from);
  if (!content) return pass(content);
  const auto masked = masking ? masked_text(*masking, content->bytes()) : "";
  return answer_of(write_all(to, masking ? masked : content->bytes()) ? 0 : -1);
}

}  // namespace postern::view
