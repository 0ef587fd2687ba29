#include "sandbox-glue/agent/file_copier.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/agent/documents.hpp"
#include "sandbox-glue/secrets/free_text.hpp"
#include "sandbox-glue/secrets/guess.hpp"
#include "sandbox-glue/secrets/known_keys.hpp"

namespace postern::view {
namespace {

constexpr std::size_t deepest_setup_folder = 32;
constexpr std::size_t longest_searched_file = limits::kib * limits::kib;
constexpr std::size_t longest_compared_hook = 64 * limits::kib;
constexpr auto names_not_copied =
    std::to_array<std::string_view>({".git", ".in_use", "__pycache__"});

// Packages have keys for their tests, and none of the user's.
bool is_packaged(std::string_view path) {
  return path.contains("/node_modules/") || path.contains("/site-packages/");
}

// It is compared with its copy at each start, since a changed guard may have stopped guarding.
bool is_own_hook(std::string_view path, std::size_t size) {
  const bool is_named_by_hook = !path.starts_with('.');
  return size <= longest_compared_hook && !is_packaged(path) &&
         (is_named_by_hook || split_once(path, '/').second.starts_with("hooks/"));
}

std::string stamp_of_status(const struct stat& status) {
  return fmt::format("{:x}:{:x}:{:x}.{:x}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

}  // namespace

bool has_script_extension(const Path& name) {
  constexpr auto extensions = std::to_array<std::string_view>(
      {".sh", ".bash", ".zsh", ".fish", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jq"});
  return is_among(extensions, name.extension().native());
}

std::vector<FoundSecret> evident_secrets(const Path& name, std::string_view text) {
  if (text.size() > longest_searched_file || text.contains('\0')) return {};
  const bool is_program = text.starts_with("#!") || has_script_extension(name);
  auto secrets = find_secrets(is_program ? SecretFormat::dotenv : SecretFormat::text, text);
  std::erase_if(secrets, [](const FoundSecret& secret) {
    const auto value = secret.value.reveal();
    const bool is_key =
        known_prefix_of(value).length > 0 ? looks_random(value) : looks_like_key(value);
    return !secret.pem && (!is_key || !is_alnum_or("-_.+/=:", value));
  });
  add_other_secrets(secrets, secrets_in_free_text(text));
  return secrets;
}

FileCopier::FileCopier(const SetupSources& sources, const Mounts& mounts, ProjectSecrets& secrets,
                       HomeCopy& copy)
    : sources_(sources), secrets_(secrets), copy_(copy) {
  for (const auto& [place, mount] : mounts.table()) {
    if (contains(sources.home(), place) && mount.kind != MountKind::private_home) {
      mounted_.push_back(place.lexically_relative(sources.home()));
    }
  }
}

bool FileCopier::is_mounted_over(const Path& path) const {
  return std::ranges::any_of(mounted_, [&path](const Path& top) { return contains(top, path); });
}

StandIn FileCopier::stand_in(const std::string& path, const Path& place,
                             SecretFormat format) const {
  return [this, path, place, format](const FoundSecret& secret) {
    const Author author = sources_.is_doubted(place) ? Author::unknown : Author::user;
    return secrets_.cover_one("~/" + path, place, format, secret, author);
  };
}

std::optional<std::string> FileCopier::covered(const std::string& path, const Path& place,
                                               std::string_view text) const {
  const std::string name = Path(path).filename();
  auto format = secret_format_of(name);
  if (!format) format = secret_format_of(place.filename().native());
  if (is_packaged(path) && format != SecretFormat::dotenv && !name.ends_with("mcp.json"))
    return std::nullopt;
  bool has_any = false;
  if (auto servers = name.ends_with("mcp.json") ? parse_document(name, text) : fail("other")) {
    const StandIn inner = stand_in(path, place, SecretFormat::dotenv);
    const auto noting = [&](const FoundSecret& secret) {
      has_any = true;
      return inner(secret);
    };
    cover_document(*servers, {}, noting, true);
    return has_any ? std::optional(write_document(name, *servers)) : std::nullopt;
  }
  const StandIn replace = stand_in(path, place, format.value_or(SecretFormat::text));
  std::vector<ReplacedSecret> replaced;
  for (auto& secret : format ? find_secrets(*format, text) : evident_secrets(name, text)) {
    has_any = true;
    if (auto placeholder = replace(secret)) {
      replaced.push_back({std::move(secret), std::move(*placeholder)});
    }
  }
  return has_any ? std::optional(with_placeholders(text, replaced)) : std::nullopt;
}

Result<> FileCopier::copy(const std::string& path, const Path& place) {
  std::vector<Path> above;
  return copy_entry(path, place, above);
}

Result<> FileCopier::copy_entry(const std::string& path, const Path& place,
                                std::vector<Path>& above) {
  struct stat status{};
  if (has_copied(path) || ::lstat(place.c_str(), &status) != 0) return {};
  const auto size = static_cast<std::size_t>(status.st_size);
  if (++entries_ > limits::setup_files || bytes_ > limits::setup_bytes) {
    if (!std::exchange(is_full_, true)) {
      refusals_.insert(
          refusals_.begin(),
          fmt::format("{} and more is not copied: a set-up has at most {} files and {} "
                      "MiB; show a large folder with --read",
                      shown(place), limits::setup_files, limits::setup_bytes >> 20U));
    }
    return {};
  }
  if (is_mounted_over(path)) {
    copy_.keep(path);
    return {};
  }
  if (S_ISDIR(status.st_mode)) return copy_folder(path, place, above);
  if (!S_ISREG(status.st_mode)) return {};
  std::string stamp = stamp_of_status(status);
  if (is_own_hook(path, size) || !copy_.keep_if_current(path, stamp, size == 0)) {
    auto text = read_place(place, limits::setup_file_bytes);
    if (!text) {
      refuse(place, text.error().message);
      return {};
    }
    // With such a stamp it is read at each start, so that its keys are known.
    if (auto shown_text = covered(path, place, *text)) {
      wipe(*text);
      text = std::move(*shown_text);
      stamp = stamp_of_content(*text) + std::to_string(status.st_mode & S_IXUSR);
    }
    const Entry file{EntryType::file, std::move(*text), 0600U | (status.st_mode & S_IXUSR)};
    if (auto written = copy_.write(path, stamp, file); !written) return written;
  }
  bytes_ += size;
  copied_.insert(path);
  return {};
}

Result<> FileCopier::copy_folder(const std::string& path, const Path& place,
                                 std::vector<Path>& above) {
  if (is_among(above, place) || above.size() == deepest_setup_folder) return {};
  above.push_back(place);
  auto entries = list(place, limits::setup_files + 1);
  std::ranges::sort(entries, {}, &Listed::name);
  for (const auto& entry : entries) {
    const Path child = place / entry.name;
    const std::string inner = path + "/" + entry.name;
    if (is_among(names_not_copied, entry.name) || sources_.is_withheld(child) ||
        sources_.is_hidden(sources_.home() / inner)) {
      continue;
    }
    const auto target =
        entry.type == EntryType::link ? sources_.follow(child, above.front()) : child;
    if (!target) {
      refuse(child, target.error().message);
    } else if (auto copied = copy_entry(inner, *target, above); !copied) {
      return copied;
    }
  }
  above.pop_back();
  return {};
}

void FileCopier::refuse(const Path& named, std::string_view why) {
  add_once(refusals_, fmt::format("{} is not copied: {}", shown(named), why));
}

std::vector<std::string> FileCopier::warnings() const {
  constexpr std::size_t most = 5;
  if (refusals_.size() <= most) return refusals_;
  std::vector<std::string> lines(refusals_.begin(), refusals_.begin() + most);
  lines.push_back(fmt::format("{} more files are not copied", refusals_.size() - most));
  return lines;
}

}  // namespace postern::view
