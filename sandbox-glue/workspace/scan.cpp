#include "sandbox-glue/workspace/scan.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <thread>

#include "sandbox-glue/secrets/cover.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/workspace/places.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_listed_directories = 4096;
constexpr std::size_t directories_for_a_thread = 64;
constexpr std::size_t most_scan_threads = 8;

// One thread's part of one level of the trees.
class LevelReader {
 public:
  LevelReader(const std::set<std::string>& passed_over, std::span<const ino_t> secret_inodes)
      : passed_over_(&passed_over), secret_inodes_(secret_inodes) {}

  void read(const std::string& directory) {
    const UniqueFd listing = open_listing(directory);
    if (!listing) return;
    git_parts_ = 0;
    alignas(dirent64) std::array<char, 32768> block;
    for (ssize_t got = 0; (got = ::getdents64(listing.get(), block.data(), block.size())) > 0;) {
      for (const char* at = block.data(); at < block.data() + got; ++entries) {
        const auto* entry = reinterpret_cast<const dirent64*>(at);
        at += entry->d_reclen;
        take(directory, entry->d_name, type_of(listing, *entry), entry->d_ino);
      }
    }
    if ((git_parts_ & head) != 0 && (git_parts_ & ~head) >= (objects | refs)) {
      found.git_directories.emplace_back(directory);
    }
  }

  Scan found;
  std::size_t entries = 0;

 private:
  enum GitPart : unsigned { head = 1, objects = 2, refs = 4, commondir = 8 };

  // A sandbox can shut a directory of the user's, and open it again.
  UniqueFd open_listing(const std::string& directory) {
    constexpr int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    // With the dot, it must be searchable too.
    const auto within = directory + "/.";
    UniqueFd listing(::open(within.c_str(), flags));
    if (!listing && errno == EACCES) {
      if (const auto shut = Directory::open(directory)) shut->unlock();
      listing.reset(::open(within.c_str(), flags));
    }
    if (!listing && errno != EACCES && errno != ENOENT && errno != ENOTDIR) {
      found.unread.emplace_back(directory);
    }
    return listing;
  }

  static unsigned type_of(const UniqueFd& listing, const dirent64& entry) {
    struct stat status{};
    if (entry.d_type != DT_UNKNOWN) return entry.d_type;
    ::fstatat(listing.get(), entry.d_name, &status, AT_SYMLINK_NOFOLLOW);
    return IFTODT(status.st_mode);
  }

  void take(const std::string& directory, std::string_view name, unsigned type, ino_t inode) {
    if (name == "." || name == "..") return;
    if (name == "HEAD") git_parts_ |= head;
    if (name == "objects") git_parts_ |= objects;
    if (name == "refs") git_parts_ |= refs;
    if (name == "commondir") git_parts_ |= commondir;
    if (name == ".git") found.checkouts.emplace_back(directory);
    const bool is_setting = is_setting_name(name);
    const bool is_secret =
        (type == DT_REG || type == DT_LNK) &&
        (may_hold_secrets(name) || std::ranges::binary_search(secret_inodes_, inode));
    if (!is_setting && !is_secret && type != DT_DIR && type != DT_SOCK) return;
    auto path = directory + '/';
    if (passed_over_->contains(path.append(name))) return;
    if (is_setting) found.settings.emplace_back(path);
    if (is_secret) found.secret_files.emplace_back(path);
    if (type == DT_SOCK) found.sockets.emplace_back(path);
    if (type == DT_DIR) found.directories.push_back(std::move(path));
  }

  const std::set<std::string>* passed_over_;
  std::span<const ino_t> secret_inodes_;
  unsigned git_parts_ = 0;
};

constexpr std::array scan_lists{&Scan::checkouts,    &Scan::git_directories, &Scan::settings,
                                &Scan::secret_files, &Scan::sockets,         &Scan::unread};

}  // namespace

Scan scan(const std::vector<Path>& roots, const std::set<std::string>& passed_over,
          std::span<const ino_t> secret_inodes, std::size_t most_entries) {
  Scan found;
  std::atomic<std::size_t> entries = 0;
  const std::size_t cores =
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, most_scan_threads);
  for (std::vector<std::string> level(roots.begin(), roots.end()); !level.empty();) {
    const auto count = std::min(cores, 1 + (level.size() / directories_for_a_thread));
    std::vector readers(count, LevelReader(passed_over, secret_inodes));
    std::atomic<std::size_t> next = 0;
    const auto work = [&](LevelReader& reader) {
      for (std::size_t at = 0; entries < most_entries && (at = next++) < level.size();) {
        reader.read(level[at]);
        entries += std::exchange(reader.entries, 0);
      }
    };
    {
      std::vector<std::jthread> threads;
      threads.reserve(count);
      for (auto& reader : std::span(readers).subspan(1))
        threads.emplace_back(work, std::ref(reader));
      work(readers.front());
    }
    found.is_complete = found.is_complete && next >= level.size();
    level.resize(std::min(level.size(), most_listed_directories - found.directories.size()));
    std::ranges::move(level, std::back_inserter(found.directories));
    level.clear();
    for (auto& reader : readers) {
      std::ranges::move(reader.found.directories, std::back_inserter(level));
      for (const auto list : scan_lists) {
        std::ranges::move(reader.found.*list, std::back_inserter(found.*list));
      }
    }
  }
  for (const auto list : scan_lists) std::ranges::sort(found.*list);
  return found;
}

}  // namespace postern::view
