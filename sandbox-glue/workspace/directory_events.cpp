#include "sandbox-glue/workspace/directory_events.hpp"

#include <sys/inotify.h>

#include <array>

namespace postern::view {
namespace {

constexpr std::uint32_t name_events = IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE;
constexpr std::uint32_t reader_events =
    IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE | IN_MOVED_FROM | IN_DELETE;
constexpr std::size_t most_followed_files = 65'536;

}  // namespace

DirectoryEvents::DirectoryEvents() : inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

int DirectoryEvents::watch(const Path& path, std::uint32_t events) {
  return ::inotify_add_watch(inotify_.get(), path.c_str(), events | IN_ONLYDIR | IN_MASK_ADD);
}

void DirectoryEvents::add(const Path& directory) {
  const int number = watch(directory, name_events | IN_DONT_FOLLOW);
  if (number >= 0) paths_[number] = directory;
}

void DirectoryEvents::add_with_readers(const Directory& directory) {
  const int number = watch(directory.handle(), name_events | reader_events);
  if (number < 0) return;
  paths_[number] = directory.location();
  with_readers_[directory.identity()] = number;
}

void DirectoryEvents::close() {
  readiness_.reset();
  inotify_.reset();
}

Task<> DirectoryEvents::ready() {
  if (!inotify_) co_await forever();
  if (!readiness_) readiness_.emplace(inotify_.get());
  co_await readiness_->readable();
}

std::vector<DirectoryEvents::Change> DirectoryEvents::take() {
  // All that the kernel queues by default, and no more however fast they come.
  constexpr int most_reads = 16;
  std::vector<Change> changes;
  alignas(inotify_event) std::array<char, 65536> block;
  ssize_t got = 0;
  for (int reads = 0;
       reads < most_reads && (got = ::read(inotify_.get(), block.data(), block.size())) > 0;
       ++reads) {
    for (const char* at = block.data(); at < block.data() + got;) {
      const auto* event = reinterpret_cast<const inotify_event*>(at);
      at += sizeof(inotify_event) + event->len;
      if ((event->mask & IN_Q_OVERFLOW) != 0) uses_.clear();
      if ((event->mask & IN_IGNORED) != 0) paths_.erase(event->wd);
      const auto directory = paths_.find(event->wd);
      if (event->len == 0 || directory == paths_.end()) continue;
      const bool is_directory = (event->mask & IN_ISDIR) != 0;
      if (!is_directory) note_use({event->wd, event->name}, event->mask, event->cookie);
      if ((event->mask & name_events) == 0) continue;
      changes.push_back({directory->second / event->name, is_directory,
                         !is_directory && (event->mask & IN_CREATE) == 0});
    }
  }
  return changes;
}

void DirectoryEvents::note_use(const File& file, std::uint32_t mask, std::uint32_t cookie) {
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) {
    if (uses_.size() == most_followed_files) uses_.clear();
    const bool is_followed = (mask & IN_MOVED_TO) != 0 && cookie == last_cookie_;
    // One that comes from elsewhere has had its writer.
    uses_[file] = is_followed ? last_moved_ : Uses{(mask & IN_MOVED_TO) != 0 ? 1 : 0};
    return;
  }
  const auto uses = uses_.find(file);
  if (uses == uses_.end()) return;
  if ((mask & IN_OPEN) != 0) ++uses->second.opens;
  if ((mask & (IN_ACCESS | IN_CLOSE_NOWRITE)) != 0) uses->second.was_read = true;
  if ((mask & IN_MOVED_FROM) != 0) {
    last_cookie_ = cookie;
    last_moved_ = uses->second;
  }
  if ((mask & (IN_MOVED_FROM | IN_DELETE)) != 0) uses_.erase(uses);
}

bool DirectoryEvents::was_read_before_cover(const Directory& directory, const std::string& name) {
  const auto watched = with_readers_.find(directory.identity());
  if (watched == with_readers_.end()) return true;
  const auto [found, was_missed] = uses_.try_emplace({watched->second, name});
  const Uses uses = std::exchange(found->second, {.is_covered = true});
  return was_missed || (!uses.is_covered && (uses.was_read || uses.opens > 1));
}

}  // namespace postern::view
