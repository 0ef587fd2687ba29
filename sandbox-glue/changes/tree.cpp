#include "sandbox-glue/changes/tree.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "proxy/core/crypto.hpp"

namespace postern::view {
namespace {

// Each level takes two descriptors.
constexpr int deepest_tree = 200;

struct OpenFile {
  UniqueFd fd;
  struct stat status{};
};

EntryType kept_type_of(const Directory& directory, const std::string& name) {
  const auto type = directory.type_of(name);
  return type == EntryType::socket || type == EntryType::other ? EntryType::missing : type;
}

// Its owner may have taken away the right to read it.
std::optional<OpenFile> open_tree_file(const Directory& directory, const std::string& name) {
  const UniqueFd place(
      ::openat(directory.descriptor(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  OpenFile file;
  if (::fstat(place.get(), &file.status) != 0 || !S_ISREG(file.status.st_mode)) return std::nullopt;
  const auto handle = fmt::format("/proc/self/fd/{}", place.get());
  if ((file.status.st_mode & S_IRUSR) == 0) ::chmod(handle.c_str(), file.status.st_mode | S_IRUSR);
  file.fd.reset(::open(handle.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.fd) return std::nullopt;
  return file;
}

std::optional<Directory> open_tree_child(const Directory& directory, const std::string& name) {
  auto child = directory.child(name);
  if (child) child->unlock_for(R_OK | X_OK);
  return child;
}

bool same_file(const Directory& left, const Directory& right, const std::string& name) {
  const auto one = open_tree_file(left, name);
  const auto other = open_tree_file(right, name);
  if (!one || !other || one->status.st_size != other->status.st_size ||
      ((one->status.st_mode ^ other->status.st_mode) & S_IXUSR) != 0) {
    return false;
  }
  std::array<std::array<char, 16384>, 2> blocks;
  while (true) {
    const auto got = ::read(one->fd.get(), blocks[0].data(), blocks[0].size());
    if (got < 0 || ::read(other->fd.get(), blocks[1].data(), blocks[1].size()) != got) return false;
    if (got == 0) return true;
    if (!std::equal(blocks[0].begin(), blocks[0].begin() + got, blocks[1].begin())) return false;
  }
}

bool copy_file(const Directory& from, const Directory& to, const std::string& name) {
  const auto source = open_tree_file(from, name);
  if (!source) return false;
  to.unlock();
  const auto draft = fmt::format(".postern-{}", random_id(12));
  const UniqueFd copy(
      ::openat(to.descriptor(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  ssize_t sent = copy ? 1 : -1;
  // It may be growing for ever.
  for (off_t left = source->status.st_size; sent > 0 && left > 0; left -= sent) {
    sent = ::sendfile(copy.get(), source->fd.get(), nullptr, static_cast<std::size_t>(left));
  }
  const std::array times{source->status.st_atim, source->status.st_mtim};
  if (sent >= 0 && ::fchmod(copy.get(), (source->status.st_mode & 0777U) | S_IRUSR) == 0 &&
      ::futimens(copy.get(), times.data()) == 0 &&
      ::renameat(to.descriptor(), draft.c_str(), to.descriptor(), name.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  ::unlinkat(to.descriptor(), draft.c_str(), 0);
  errno = cause;
  return false;
}

bool same_below(const Directory& left, const Directory& right, const std::string& name, int room) {
  const auto type = kept_type_of(left, name);
  if (type != kept_type_of(right, name) || room == 0) return false;
  if (type == EntryType::file) return same_file(left, right, name);
  if (type == EntryType::link) return left.read(name).same_as(right.read(name));
  if (type == EntryType::missing) return true;
  const auto one = open_tree_child(left, name);
  const auto other = open_tree_child(right, name);
  return one && other && std::ranges::all_of(names_in({&one, &other}), [&](const auto& child) {
           return same_below(*one, *other, child, room - 1);
         });
}

bool remove_below(const Directory& directory, const std::string& name, int room) {
  directory.unlock_for(W_OK | X_OK);
  const auto child = room > 0 ? open_tree_child(directory, name) : std::nullopt;
  if (child) {
    for (const auto& entry : list(child->handle())) remove_below(*child, entry.name, room - 1);
  }
  return ::unlinkat(directory.descriptor(), name.c_str(), child ? AT_REMOVEDIR : 0) == 0 ||
         errno == ENOENT;
}

Result<> copy_below(const Directory& from, const Directory& to, const std::string& name, int room) {
  const auto failed = [&] { return fail_errno("cannot copy {}", shown(from.location() / name)); };
  const auto type = kept_type_of(from, name);
  const bool is_directory = to.type_of(name) == EntryType::directory;
  if ((type == EntryType::missing || (type == EntryType::directory) != is_directory) &&
      !remove_tree(to, name)) {
    return failed();
  }
  if (type == EntryType::file && !copy_file(from, to, name)) return failed();
  if (type == EntryType::link && !to.put(name, from.read(name))) return failed();
  if (type != EntryType::directory) return {};
  if (room == 0) return fail("{} is nested too deeply", shown(from.location() / name));
  to.unlock();
  ::mkdirat(to.descriptor(), name.c_str(), 0777);
  const auto source = open_tree_child(from, name);
  const auto copy = to.child(name);
  if (!source || !copy) return failed();
  for (const auto& child : names_in({&source})) {
    if (auto copied = copy_below(*source, *copy, child, room - 1); !copied) return copied;
  }
  return {};
}

}  // namespace

std::set<std::string> names_in(std::initializer_list<const std::optional<Directory>*> directories) {
  std::set<std::string> names;
  for (const auto* directory : directories) {
    if (!directory->has_value()) continue;
    for (auto& entry : list(directory->value().handle())) names.insert(std::move(entry.name));
  }
  return names;
}

bool same_tree(const Directory& left, const Directory& right, const std::string& name) {
  return same_below(left, right, name, deepest_tree);
}

Result<> copy_tree(const Directory& from, const Directory& to, const std::string& name) {
  return copy_below(from, to, name, deepest_tree);
}

bool remove_tree(const Directory& directory, const std::string& name) {
  return remove_below(directory, name, deepest_tree);
}

}  // namespace postern::view
