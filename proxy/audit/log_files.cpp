#include "proxy/audit/log_files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "proxy/audit/record_view.hpp"
#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {
namespace {

constexpr std::string_view log_suffix = ".jsonl";

void close_listing(DIR* listing) {
  ::closedir(listing);
}

void read_log_file_name(LogFile& file) {
  file.stream = file.name;
  const auto stem = std::string_view(file.name).substr(0, file.name.size() - log_suffix.size());
  const auto parts = split(stem, '-');
  const auto stamp = parts.front();
  if (parts.size() < 2 || stamp.size() != 16 || !std::ranges::all_of(parts[1], is_alnum)) return;
  const auto begun =
      parse_audit_time(fmt::format("{}-{}-{}:{}:{}", stamp.substr(0, 4), stamp.substr(4, 2),
                                   stamp.substr(6, 5), stamp.substr(11, 2), stamp.substr(13)));
  const auto first_seq = parts.size() == 2 ? 1 : parse_integer<std::uint64_t>(parts[2]).value_or(0);
  if (!begun || first_seq == 0 || log_file_name(*begun, parts[1], first_seq) != file.name) return;
  file.stream = parts[1];
  file.first_seq = first_seq;
  file.begun = *begun;
}

// False if there is no such regular file.
bool read_log_file_status(int directory, LogFile& file) {
  struct stat status{};
  if (::fstatat(directory, file.name.c_str(), &status, 0) != 0) {
    file.compressed = true;
    const auto name = file.name + std::string(compressed_log_suffix);
    if (::fstatat(directory, name.c_str(), &status, 0) != 0) return false;
  }
  file.size = static_cast<std::uint64_t>(status.st_size);
  file.modified = WallTime(std::chrono::seconds(status.st_mtim.tv_sec)) +
                  std::chrono::milliseconds(status.st_mtim.tv_nsec / 1'000'000);
  return S_ISREG(status.st_mode);
}

}  // namespace

std::string log_file_name(WallTime begun, std::string_view stream, std::uint64_t first_seq) {
  if (first_seq == 1) return fmt::format("{}-{}{}", time_stamp(begun), stream, log_suffix);
  return fmt::format("{}-{}-{:012}{}", time_stamp(begun), stream, first_seq, log_suffix);
}

Result<LogStreams> list_log_streams(const std::filesystem::path& directory) {
  const CPtr<DIR, close_listing> listing(::opendir(directory.c_str()));
  if (!listing) return fail_errno("cannot read the audit directory {}", directory.native());
  LogStreams streams;
  while (const dirent* entry = ::readdir(listing.get())) {
    std::string_view name = entry->d_name;
    if (name.ends_with(compressed_log_suffix)) name.remove_suffix(compressed_log_suffix.size());
    if (!name.ends_with(log_suffix)) continue;
    LogFile file{.name = std::string(name)};
    if (!read_log_file_status(::dirfd(listing.get()), file)) continue;
    file.path = directory / file.name;
    if (file.compressed) file.path += compressed_log_suffix;
    read_log_file_name(file);
    streams[file.stream].push_back(std::move(file));
  }
  for (auto& [stream, files] : streams) {
    std::ranges::sort(files, {},
                      [](const LogFile& file) { return std::tie(file.first_seq, file.name); });
    // A file is there in both forms for a moment while it is compressed.
    const auto repeats = std::ranges::unique(files, {}, &LogFile::name);
    files.erase(repeats.begin(), repeats.end());
  }
  return streams;
}

void mark_as_being_written(int file) {
  // On a file system with no locks, a live stream merely reads as one that was not sealed.
  struct flock lock{.l_type = F_WRLCK};
  ::fcntl(file, F_OFD_SETLK, &lock);
}

bool is_being_written(const LogFile& file) {
  if (file.compressed) return false;
  const UniqueFd opened(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct flock probe{.l_type = F_RDLCK};
  return opened && ::fcntl(opened.get(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

}  // namespace postern
