#include "sandbox-glue/git/fuse_view.hpp"

#define FUSE_USE_VERSION 35
#include <fcntl.h>
#include <fuse3/fuse_lowlevel.h>
#include <poll.h>
#include <sys/statvfs.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/git/nodes.hpp"

namespace postern::view {
namespace {

// The kernel asks about a file each time that its name is used, which renews its attributes too.
// A directory's name may be out of date for this long, but whatever is asked about it is not.
constexpr double fuse_cache_seconds = 1;

// Each method answers its request, unless it gives an error.
class FuseView {
 public:
  FuseView(GitFiles& files, const std::vector<Path>& served) : files_(files), served_(served) {}

  Answer<> lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
    if (parent != FUSE_ROOT_ID) return send_entry(request, child(parent, name));
    const auto index = parse_integer<std::size_t>(name);
    if (!index || *index >= served_.size()) return refuse(ENOENT);
    return send_entry(request, served_[*index]);
  }

  Answer<> forget(fuse_req_t request, fuse_ino_t id, std::uint64_t lookups) {
    nodes_.forget(id, lookups);
    fuse_reply_none(request);
    return {};
  }

  Answer<> getattr(fuse_req_t request, fuse_ino_t id, fuse_file_info* /*info*/) {
    auto status = status_of_node(id);
    if (!status) return pass(status);
    const auto shown = as_shown(*status);
    fuse_reply_attr(request, &shown, S_ISDIR(shown.st_mode) ? 0 : fuse_cache_seconds);
    return {};
  }

  // A hook that can't be run is passed over, so git asks.
  Answer<> access(fuse_req_t request, fuse_ino_t id, int wanted) {
    auto status = status_of_node(id);
    if (!status) return pass(status);
    const auto bits = static_cast<mode_t>(wanted) << 6U;
    return (status->st_mode & bits) == bits ? done(request, {}) : refuse(EACCES);
  }

  Answer<> setattr(fuse_req_t request, fuse_ino_t id, FileStatus* wanted, int fields,
                   fuse_file_info* info) {
    if (id == FUSE_ROOT_ID) return refuse(EPERM);
    GitNode& node = nodes_.at(id);
    GitHandle* const writer = node.writer();
    Answer<> changed;
    if ((fields & FUSE_SET_ATTR_SIZE) != 0) {
      changed = truncate(node, info != nullptr ? &handle_of(info) : nullptr, wanted->st_size);
    }
    if (changed && (fields & FUSE_SET_ATTR_MODE) != 0) {
      changed = writer != nullptr
                    ? answer_of(::fchmod(writer->file.get(), allowed_mode(wanted->st_mode, false)))
                    : files_.set_mode(node.path, wanted->st_mode);
    }
    if (changed && (fields & FUSE_SET_ATTR_MTIME) != 0) {
      std::array times{timespec{.tv_nsec = UTIME_OMIT}, wanted->st_mtim};
      if ((fields & FUSE_SET_ATTR_MTIME_NOW) != 0) times[1].tv_nsec = UTIME_NOW;
      changed = writer != nullptr ? answer_of(::futimens(writer->file.get(), times.data()))
                                  : files_.set_times(node.path, times.data());
    }
    return changed ? getattr(request, id, info) : changed;
  }

  Answer<> readlink(fuse_req_t request, fuse_ino_t id) {
    auto target = files_.read_link(nodes_.at(id).path);
    if (!target) return pass(target);
    fuse_reply_readlink(request, target->c_str());
    return {};
  }

  Answer<> mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
    const auto path = child(parent, name);
    const auto made = files_.make_directory(path, mode);
    return made ? send_entry(request, path) : made;
  }

  Answer<> symlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name) {
    const auto path = child(parent, name);
    const auto made = files_.make_link(path, target);
    return made ? send_entry(request, path) : made;
  }

  template <bool is_directory>
  Answer<> remove(fuse_req_t request, fuse_ino_t parent, const char* name) {
    const auto path = child(parent, name);
    const auto removed = files_.remove(path, is_directory);
    if (removed) nodes_.drop(path);
    return done(request, removed);
  }

  Answer<> rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
                  const char* new_name, unsigned flags) {
    if ((flags & ~unsigned{RENAME_NOREPLACE}) != 0) return refuse(EINVAL);
    const auto from = child(parent, name);
    const auto to = child(new_parent, new_name);
    if (flags != 0 && files_.status(to)) return refuse(EEXIST);
    const auto file = files_.status(from);
    auto was_lock = files_.rename(from, to);
    if (!was_lock) return pass(was_lock);
    nodes_.move(from, to);
    if (*was_lock && file) {
      for (auto* writer : writers_) {
        const auto written = status_of(writer->file.get());
        if (!written || (written->st_dev == file->st_dev && written->st_ino == file->st_ino)) {
          writer->is_writable = false;
        }
      }
      // All of it went through the kernel's cache.
      if (GitNode* node = nodes_.find(to); node != nullptr && node->is(*file)) node->cached = *file;
    }
    return done(request, {});
  }

  Answer<> open(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
    // Reading a small file again costs less than the doubt whether its time has moved on.
    constexpr off_t smallest_cached = 64 << 10U;
    GitNode& node = nodes_.at(id);
    auto opened = files_.open(node.path, info->flags & ~(O_CREAT | O_EXCL));
    if (!opened) return refuse(opened.error() == ENOENT ? ESTALE : opened.error());
    auto status = status_of(opened->file.get());
    if (!status) return pass(status);
    if ((info->flags & (O_ACCMODE | O_TRUNC)) == O_RDONLY) {
      // On this the kernel looks the name up again.
      if (!node.is(*status)) return refuse(ESTALE);
      const auto version = [](const FileStatus& each) {
        return std::tuple(each.st_ino, each.st_size, each.st_mtim.tv_sec, each.st_mtim.tv_nsec);
      };
      info->keep_cache = status->st_size >= smallest_cached && node.cached &&
                         version(*node.cached) == version(*status);
      node.cached = *status;
    } else {
      node.cached.reset();
    }
    node.status = *status;
    GitHandle& handle = add_handle(node, std::move(*opened), info);
    if (fuse_reply_open(request, info) != 0) drop_handle(id, handle);
    return {};
  }

  Answer<> create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                  fuse_file_info* info) {
    const auto path = child(parent, name);
    auto opened = files_.open(path, info->flags | O_CREAT, mode);
    if (!opened) return pass(opened);
    auto status = status_of(opened->file.get());
    if (!status) return pass(status);
    if (!S_ISREG(status->st_mode)) return refuse(EPERM);
    nodes_.drop(path);
    const auto entry = entry_for(path, *status);
    GitHandle& handle = add_handle(nodes_.at(entry.ino), std::move(*opened), info);
    handle.is_changed = true;
    if (fuse_reply_create(request, &entry, info) != 0) drop_handle(entry.ino, handle);
    return {};
  }

  Answer<> read(fuse_req_t request, fuse_ino_t /*id*/, std::size_t size, off_t offset,
                fuse_file_info* info) {
    const GitHandle& handle = handle_of(info);
    if (handle.masking) {
      auto text = read_masked(*handle.masking, handle.file.get(), offset, size);
      if (!text) return pass(text);
      fuse_reply_buf(request, text->data(), text->size());
      return {};
    }
    if (buffer_.size() < size) buffer_.resize(size);
    const auto got = ::pread(handle.file.get(), buffer_.data(), size, offset);
    if (got < 0) return refuse();
    fuse_reply_buf(request, buffer_.data(), static_cast<std::size_t>(got));
    return {};
  }

  static Answer<> write(fuse_req_t request, fuse_ino_t /*id*/, const char* bytes, std::size_t size,
                        off_t offset, fuse_file_info* info) {
    GitHandle& handle = handle_of(info);
    if (!handle.is_writable) return refuse(EPERM);
    const auto written = ::pwrite(handle.file.get(), bytes, size, offset);
    if (written < 0) return refuse();
    handle.is_written = handle.is_changed = true;
    fuse_reply_write(request, static_cast<std::size_t>(written));
    return {};
  }

  // At each `close`, which a shell does once before it writes.
  Answer<> flush(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
    GitHandle& handle = handle_of(info);
    return done(request, handle.is_written ? land(nodes_.at(id), handle) : Answer<>());
  }

  Answer<> release(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
    GitHandle& handle = handle_of(info);
    if (handle.is_changed) std::ignore = land(nodes_.at(id), handle);
    drop_handle(id, handle);
    return done(request, {});
  }

  static Answer<> fsync(fuse_req_t request, fuse_ino_t /*id*/, int /*data_only*/,
                        fuse_file_info* info) {
    return done(request, answer_of(::fsync(handle_of(info).file.get())));
  }

  Answer<> opendir(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
    if (id == FUSE_ROOT_ID) return refuse(EACCES);
    const auto& path = nodes_.at(id).path;
    if (auto status = files_.status(path); !status) return pass(status);
    info->fh = ++last_listing_;
    auto& entries = listings_[info->fh] = files_.list(path);
    entries.insert(entries.begin(), {{".", EntryType::directory}, {"..", EntryType::directory}});
    if (fuse_reply_open(request, info) != 0) listings_.erase(info->fh);
    return {};
  }

  Answer<> readdir(fuse_req_t request, fuse_ino_t /*id*/, std::size_t size, off_t offset,
                   fuse_file_info* info) {
    const auto& entries = listings_.at(info->fh);
    if (buffer_.size() < size) buffer_.resize(size);
    std::size_t used = 0;
    for (auto next = static_cast<std::size_t>(offset); next < entries.size(); ++next) {
      FileStatus status{};
      status.st_ino = UINT_MAX;  // unknown
      if (entries[next].type == EntryType::file) status.st_mode = S_IFREG;
      if (entries[next].type == EntryType::directory) status.st_mode = S_IFDIR;
      const auto needed =
          fuse_add_direntry(request, buffer_.data() + used, size - used, entries[next].name.c_str(),
                            &status, static_cast<off_t>(next + 1));
      if (needed > size - used) break;
      used += needed;
    }
    fuse_reply_buf(request, buffer_.data(), used);
    return {};
  }

  Answer<> releasedir(fuse_req_t request, fuse_ino_t /*id*/, fuse_file_info* info) {
    listings_.erase(info->fh);
    return done(request, {});
  }

  Answer<> statfs(fuse_req_t request, fuse_ino_t /*id*/) {
    struct statvfs space{};
    if (::statvfs(served_.front().c_str(), &space) != 0) return refuse();
    fuse_reply_statfs(request, &space);
    return {};
  }

 private:
  static Answer<> done(fuse_req_t request, Answer<> answer) {
    if (answer) fuse_reply_err(request, 0);
    return answer;
  }

  static GitHandle& handle_of(const fuse_file_info* info) {
    return *std::bit_cast<GitHandle*>(static_cast<std::uintptr_t>(info->fh));
  }

  // The root is mounted only until the sandbox starts, so it is the parent of nothing that's new.
  std::string child(fuse_ino_t parent, const char* name) {
    return fmt::format("{}/{}", nodes_.at(parent).path, name);
  }

  // No other owner has a number in the sandbox.
  FileStatus as_shown(FileStatus status) const {
    status.st_uid = user_;
    status.st_gid = group_;
    status.st_nlink = std::max<nlink_t>(status.st_nlink, 1);
    return status;
  }

  Answer<FileStatus> status_of_node(fuse_ino_t id) {
    if (id == FUSE_ROOT_ID) {
      FileStatus root{};
      root.st_mode = S_IFDIR | S_IXUSR;
      return root;
    }
    GitNode& node = nodes_.at(id);
    if (!node.handles.empty()) return status_of(node.handles.back().file.get());
    const auto now = files_.status(node.path);
    if (now && node.is(*now)) node.status = *now;
    if (S_ISDIR(node.status.st_mode) && (!now || !node.is(*now))) return refuse(ESTALE);
    return node.status;
  }

  fuse_entry_param entry_for(const std::string& path, const FileStatus& status) {
    const bool is_directory = S_ISDIR(status.st_mode);
    return {.ino = nodes_.look_up(path, status),
            .attr = as_shown(status),
            .attr_timeout = is_directory ? 0 : fuse_cache_seconds,
            .entry_timeout = is_directory ? fuse_cache_seconds : 0};
  }

  Answer<> send_entry(fuse_req_t request, const std::string& path) {
    auto status = files_.status(path);
    if (!status) return pass(status);
    const auto entry = entry_for(path, *status);
    if (fuse_reply_entry(request, &entry) != 0) nodes_.forget(entry.ino, 1);
    return {};
  }

  GitHandle& add_handle(GitNode& node, GitFiles::Opened opened, fuse_file_info* info) {
    GitHandle& handle =
        node.handles.emplace_back(GitHandle{.file = std::move(opened.file),
                                            .is_writable = (info->flags & O_ACCMODE) != O_RDONLY,
                                            .is_draft = opened.is_draft,
                                            .is_changed = (info->flags & O_TRUNC) != 0,
                                            .masking = opened.masking});
    if (handle.is_writable) writers_.insert(&handle);
    info->fh = std::bit_cast<std::uintptr_t>(&handle);
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 11)
    info->noflush = !handle.is_draft;
#endif
    return handle;
  }

  void drop_handle(fuse_ino_t id, GitHandle& handle) {
    writers_.erase(&handle);
    nodes_.at(id).handles.remove_if([&handle](const GitHandle& each) { return &each == &handle; });
    nodes_.forget(id, 0);
  }

  Answer<> land(const GitNode& node, GitHandle& handle) {
    handle.is_written = handle.is_changed = false;
    return handle.is_draft ? files_.land(node.path, handle.file.get()) : Answer<>();
  }

  // A secret that was cut short would no longer be masked.
  Answer<> truncate(const GitNode& node, GitHandle* handle, off_t size) {
    if (handle != nullptr) {
      if (!handle->is_writable || (handle->masking && size != 0)) return refuse(EPERM);
      handle->is_changed = true;
      return answer_of(::ftruncate(handle->file.get(), size));
    }
    auto opened = files_.open(node.path, O_WRONLY);
    if (!opened) return pass(opened);
    if (opened->masking && size != 0) return refuse(EPERM);
    if (::ftruncate(opened->file.get(), size) != 0) return refuse();
    return opened->is_draft ? files_.land(node.path, opened->file.get()) : Answer<>();
  }

  GitFiles& files_;
  const std::vector<Path>& served_;
  GitNodes nodes_;
  std::set<GitHandle*> writers_;
  std::map<std::uint64_t, std::vector<Listed>> listings_;
  std::uint64_t last_listing_ = 0;
  std::vector<char> buffer_;
  uid_t user_ = ::geteuid();
  gid_t group_ = ::getegid();
};

template <auto method, class... Arguments>
void answer_fuse(fuse_req_t request, Arguments... arguments) {
  Answer<> answer;
  if constexpr (std::is_member_function_pointer_v<decltype(method)>) {
    answer = (static_cast<FuseView*>(fuse_req_userdata(request))->*method)(request, arguments...);
  } else {
    answer = method(request, arguments...);
  }
  if (!answer) fuse_reply_err(request, answer.error());
}

// Without `link`, git renames instead, and no file gets a second role.
fuse_lowlevel_ops fuse_operations() {
  fuse_lowlevel_ops operations{};
  operations.init = [](void* /*view*/, fuse_conn_info* connection) {
    connection->want &= ~unsigned{FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ};
  };
  operations.lookup = answer_fuse<&FuseView::lookup>;
  operations.forget = answer_fuse<&FuseView::forget>;
  operations.getattr = answer_fuse<&FuseView::getattr>;
  operations.access = answer_fuse<&FuseView::access>;
  operations.setattr = answer_fuse<&FuseView::setattr>;
  operations.readlink = answer_fuse<&FuseView::readlink>;
  operations.mkdir = answer_fuse<&FuseView::mkdir>;
  operations.symlink = answer_fuse<&FuseView::symlink>;
  operations.unlink = answer_fuse<&FuseView::remove<false>>;
  operations.rmdir = answer_fuse<&FuseView::remove<true>>;
  operations.rename = answer_fuse<&FuseView::rename>;
  operations.open = answer_fuse<&FuseView::open>;
  operations.create = answer_fuse<&FuseView::create>;
  operations.read = answer_fuse<&FuseView::read>;
  operations.write = answer_fuse<&FuseView::write>;
  operations.flush = answer_fuse<&FuseView::flush>;
  operations.release = answer_fuse<&FuseView::release>;
  operations.fsync = answer_fuse<&FuseView::fsync>;
  operations.opendir = answer_fuse<&FuseView::opendir>;
  operations.readdir = answer_fuse<&FuseView::readdir>;
  operations.releasedir = answer_fuse<&FuseView::releasedir>;
  operations.statfs = answer_fuse<&FuseView::statfs>;
  return operations;
}

}  // namespace

Result<> serve_over_fuse(GitFiles& files, const std::vector<Path>& served, UniqueFd device,
                         int lifeline) {
  FuseView view(files, served);
  const auto operations = fuse_operations();
  std::string name = "postern";
  std::array<char*, 2> words{name.data()};
  fuse_args arguments{.argc = 1, .argv = words.data()};
  const CPtr<fuse_session, fuse_session_destroy> session(
      fuse_session_new(&arguments, &operations, sizeof operations, &view));
  fuse_opt_free_args(&arguments);
  // This form of a mount point hands over a device that is mounted already.
  if (!session || ::fcntl(device.get(), F_SETFL, O_NONBLOCK) != 0 ||
      fuse_session_mount(session.get(), fmt::format("/dev/fd/{}", device.get()).c_str()) != 0) {
    return fail("libfuse can't start");
  }
  std::array<pollfd, 2> wanted{
      {{.fd = device.release(), .events = POLLIN}, {.fd = lifeline, .events = POLLIN}}};
  fuse_buf request{};
  while (fuse_session_exited(session.get()) == 0) {
    const int size = fuse_session_receive_buf(session.get(), &request);
    if (size > 0) {
      fuse_session_process_buf(session.get(), &request);
    } else if ((size != -EAGAIN && size != -EINTR) ||
               (::poll(wanted.data(), wanted.size(), -1) > 0 && wanted[1].revents != 0)) {
      break;
    }
  }
  std::free(request.mem);
  return {};
}

}  // namespace postern::view
