#include "sandbox-glue/git/subtree.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <cstdio>

#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"

namespace postern::view {

Answer<FileStatus> status_of(int fd) {
  FileStatus status{};
  if (::fstat(fd, &status) != 0) return refuse();
  return status;
}

std::string_view parent_of(std::string_view path) {
  const auto slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

Answer<UniqueFd> Subtree::open(std::string_view path, int flags, mode_t mode) const {
  if (!path.starts_with(prefix_)) return refuse(EPERM);
  const auto relative = below_ + std::string(path.substr(prefix_.size()));
  // A named pipe must not stop the server.
  flags |= O_NOFOLLOW | O_CLOEXEC | ((flags & O_PATH) != 0 ? 0 : O_NONBLOCK | O_NOCTTY);
  open_how how{.flags = static_cast<std::uint64_t>(flags),
               .mode = (flags & O_CREAT) != 0 ? mode : 0,
               .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};
  UniqueFd fd(
      static_cast<int>(::syscall(SYS_openat2, directory_, relative.c_str(), &how, sizeof how)));
  if (!fd) return refuse();
  return fd;
}

Answer<FileStatus> Subtree::status(std::string_view path) const {
  auto fd = open(path, O_PATH);
  if (!fd) return pass(fd);
  return status_of(fd->get());
}

Answer<Slot> Subtree::slot(std::string_view path) const {
  const auto parent = parent_of(path);
  auto directory = open(parent, O_PATH | O_DIRECTORY);
  if (!directory) return pass(directory);
  return Slot{std::move(*directory), std::string(path.substr(parent.size() + 1))};
}

std::vector<Listed> Subtree::list(std::string_view path) const {
  const auto directory = open(path, O_PATH | O_DIRECTORY);
  if (!directory) return {};
  return view::list(fmt::format("/proc/self/fd/{}", directory->get()));
}

Answer<std::string> Subtree::read(std::string_view path, std::size_t limit) const {
  auto file = open(path, O_RDONLY);
  if (!file) return pass(file);
  const auto status = status_of(file->get());
  if (!status || !S_ISREG(status->st_mode)) return refuse(EINVAL);
  auto text = read_all(file->get(), limit);
  if (!text) return refuse(EFBIG);
  return std::move(*text);
}

Answer<> Subtree::make_directory(std::string_view path, mode_t mode) const {
  auto place = slot(path);
  if (!place) return pass(place);
  return answer_of(::mkdirat(place->directory.get(), place->name.c_str(), mode));
}

Answer<> Subtree::make_directories(std::string_view path) const {
  if (open(path, O_PATH | O_DIRECTORY)) return {};
  if (path.size() <= prefix_.size()) return answer_of(::mkdirat(directory_, below_.c_str(), 0700));
  if (auto above = make_directories(parent_of(path)); !above) return above;
  return make_directory(path, 0755);
}

Answer<> Subtree::remove(std::string_view path, bool is_directory) const {
  auto place = slot(path);
  if (!place) return pass(place);
  return answer_of(
      ::unlinkat(place->directory.get(), place->name.c_str(), is_directory ? AT_REMOVEDIR : 0));
}

Answer<> Subtree::rename(std::string_view from, std::string_view to, unsigned flags) const {
  auto source = slot(from);
  if (!source) return pass(source);
  auto target = slot(to);
  if (!target) return pass(target);
  return answer_of(::renameat2(source->directory.get(), source->name.c_str(),
                               target->directory.get(), target->name.c_str(), flags));
}

Answer<> Subtree::replace(std::string_view path, std::string_view content, mode_t mode,
                          const FileStatus* dated) const {
  if (const auto old = status(path); old && S_ISREG(old->st_mode)) mode = old->st_mode & 0777U;
  const auto draft = fmt::format("{}/postern-{}.lock", parent_of(path), random_id(12));
  auto file = open(draft, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!file) return pass(file);
  auto done = answer_of(write_all(file->get(), content) ? ::fchmod(file->get(), mode) : -1);
  if (done && dated != nullptr) {
    const std::array times{dated->st_atim, dated->st_mtim};
    done = answer_of(::futimens(file->get(), times.data()));
  }
  if (done) done = rename(draft, path);
  if (!done) std::ignore = remove(draft, false);
  return done;
}

Answer<MappedFile> MappedFile::map(int fd) {
  constexpr off_t largest = off_t{1} << 30U;
  auto status = status_of(fd);
  if (!status) return pass(status);
  if (!S_ISREG(status->st_mode)) return refuse(EINVAL);
  if (status->st_size > largest) return refuse(EFBIG);
  const auto size = static_cast<std::size_t>(status->st_size);
  if (size == 0) return MappedFile({});
  const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
  if (start == MAP_FAILED) return refuse();
  return MappedFile({static_cast<const char*>(start), size});
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace postern::view
