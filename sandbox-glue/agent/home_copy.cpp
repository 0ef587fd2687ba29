#include "sandbox-glue/agent/home_copy.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "sandbox-glue/agent/documents.hpp"

namespace postern::view {
namespace {

constexpr std::string_view replaced_suffix = ".before-copy";

bool stays_in_home(const Path& path) {
  return path.is_relative() && path.has_filename() && !path.native().contains('\0') &&
         std::ranges::none_of(path, [](const Path& part) { return part == ".."; });
}

}  // namespace

HomeCopy::HomeCopy(Directory home, const std::string& setup_name)
    : home_(std::move(home)), record_(".postern-copied/" + setup_name) {
  // It lies in the home, so that it is moved, reset and pruned with it.
  const auto record = parse_json(read(record_)).value_or(json::value());
  before_ = from_json<decltype(before_)>(record).value_or(decltype(before_)());
  std::erase_if(before_, [](const auto& entry) { return !stays_in_home(entry.first); });
}

const Directory* HomeCopy::parent_of(const Path& path, bool makes) {
  const Path wanted = path.parent_path();
  if (wanted.empty()) return &home_;
  if (open_ && open_path_.native() == wanted.native()) return &*open_;
  open_path_ = wanted;
  open_ = home_.child(".");
  for (const auto& part : wanted) {
    if (!open_) break;
    open_->unlock_for(X_OK);
    const EntryType type = open_->type_of(part);
    if (makes && type != EntryType::directory) {
      if (type != EntryType::missing) open_->set_aside(part);
      open_->put(part, {.type = EntryType::directory});
    }
    open_ = open_->child(part);
  }
  if (open_) open_->unlock();
  return open_ ? &*open_ : nullptr;
}

std::optional<std::size_t> HomeCopy::size_of(const Path& path) {
  const Directory* parent = parent_of(path, false);
  struct stat status{};
  if (parent == nullptr ||
      ::fstatat(parent->descriptor(), path.filename().c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return status.st_size;
}

std::string HomeCopy::read(const Path& path) {
  if (!size_of(path)) return {};
  const UniqueFd file(::openat(parent_of(path, false)->descriptor(), path.filename().c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return read_all(file.get(), limits::setup_file_bytes).value_or("");
}

Result<> HomeCopy::put(const Path& path, const Entry& file) {
  if (const Directory* parent = parent_of(path, true)) {
    if (parent->type_of(path.filename()) == EntryType::directory)
      parent->set_aside(path.filename());
    if (parent->put(path.filename(), file)) return {};
  }
  return fail("cannot write {} in the private home; `postern home reset` empties it", shown(path));
}

bool HomeCopy::keep_if_current(const std::string& path, const std::string& stamp, bool is_empty) {
  const auto known = before_.find(path);
  if (known == before_.end() || known->second != stamp) return false;
  // An empty file is what a mount leaves behind.
  const auto size = size_of(path);
  if (!size || (*size == 0 && !is_empty)) return false;
  after_[path] = stamp;
  return true;
}

bool HomeCopy::keep(const std::string& path) {
  for (auto each = before_.lower_bound(path);
       each != before_.end() && each->first.starts_with(path); ++each) {
    if (contains(path, each->first)) after_.insert(*each);
  }
  return after_.contains(path);
}

Result<> HomeCopy::write(const std::string& path, const std::string& stamp, const Entry& file) {
  if (keep_if_current(path, stamp, file.content.empty())) {
    if (size_of(path) != file.content.size() || read(path) != file.content) edited_.insert(path);
    return {};
  }
  if (!before_.contains(path) && size_of(path).value_or(0) > 0 && read(path) != file.content) {
    const std::string name = Path(path).filename();
    const int parent = parent_of(path, false)->descriptor();
    ::renameat(parent, name.c_str(), parent, (name + std::string(replaced_suffix)).c_str());
  }
  after_[path] = stamp;
  return put(path, file);
}

Result<> HomeCopy::write_default(const std::string& path, const std::string& content) {
  const auto size = size_of(path);
  if (!before_.contains(path) && size.value_or(0) > 0) return {};
  if (!content.empty()) {
    return write(path, stamp_of_content(content), {.type = EntryType::file, .content = content});
  }
  if (size) before_.try_emplace(path);
  return {};
}

Result<> HomeCopy::merge(const std::string& path, const json::object& document) {
  const std::string stamp = write_json(document);
  if (keep_if_current(path, stamp, false)) return {};
  after_[path] = stamp;
  json::object there = parse_document(".json", read(path)).value_or(json::object());
  json::object last;
  if (const auto known = before_.find(path); known != before_.end() && !there.empty()) {
    last = parse_document(".json", known->second).value_or(json::object());
  }
  apply_difference(there, last, document);
  return put(path, {.type = EntryType::file, .content = write_document(".json", there)});
}

Result<> HomeCopy::finish() {
  for (const auto& [path, stamp] : before_) {
    if (after_.contains(path)) continue;
    // A skill is its folder, so one that is left empty goes too.
    int flags = 0;
    for (Path place = path; !place.empty(); place = place.parent_path(), flags = AT_REMOVEDIR) {
      const Directory* parent = parent_of(place, false);
      if (parent == nullptr ||
          ::unlinkat(parent->descriptor(), place.filename().c_str(), flags) != 0)
        break;
      if (place.parent_path().parent_path().empty()) break;
    }
  }
  if (after_ == before_) return {};
  return put(record_, {.type = EntryType::file, .content = write_json(to_json(after_))});
}

Result<UniqueFd> lock_setups(const Path& state_directory) {
  if (auto made = make_private_directory(state_directory); !made) return pass(made);
  const Path path = state_directory / "setup.lock";
  UniqueFd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || ::flock(lock.get(), LOCK_EX) != 0)
    return fail_errno("cannot lock {}", path.native());
  return lock;
}

std::string stamp_of_content(std::string_view content) {
  return to_hex(sha256(content)).substr(0, 32);
}

}  // namespace postern::view
