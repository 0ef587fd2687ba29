#include "sandbox-glue/git/judged_files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"
#include "sandbox-glue/git/fence.hpp"
#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/git_review.hpp"

namespace postern::view {
namespace {

constexpr std::size_t largest_judged_text = std::size_t{1} << 20U;
constexpr std::size_t largest_covered_list = std::size_t{1} << 30U;
// One command of git's asks for the index several times.
constexpr std::chrono::milliseconds fence_lifetime{100};

bool is_same_version(const FileStatus& one, const FileStatus& other) {
  const auto version = [](const FileStatus& status) {
    return std::tuple(status.st_ino, status.st_size, status.st_mode, status.st_mtim.tv_sec,
                      status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  };
  return version(one) == version(other);
}

// Git compares the time of the index with those of the files in it.
Answer<UniqueFd> file_like(const FileStatus& like, std::string_view content) {
  auto file = memory_file(content);
  const std::array times{like.st_atim, like.st_mtim};
  if (!file || ::fchmod(file->get(), like.st_mode & 0777U) != 0 ||
      ::futimens(file->get(), times.data()) != 0) {
    return refuse(EIO);
  }
  return std::move(*file);
}

Answer<UniqueFd> duplicate_of(const UniqueFd& file) {
  UniqueFd copy(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return refuse();
  return copy;
}

// With these on, git would write an index that can't be judged by itself.
bool splits_index(const GitSetting& setting) {
  return setting.pattern() == "index.sparse" || setting.pattern() == "core.splitindex";
}

std::string with_whole_index(const std::string& config) {
  std::vector<SettingChange> changes;
  for (const auto& setting : parse_git_config(config).value_or(std::vector<GitSetting>())) {
    if (splits_index(setting)) changes.push_back({.setting = setting, .after = {"false"}});
  }
  return changes.empty() ? config : with_changes(config, changes).value_or(config);
}

}  // namespace

Answer<UniqueFd> JudgedFiles::show_text(std::string_view path, std::string_view text,
                                        const FileStatus& like) {
  Shown& shown = shown_[std::string(path)];
  if (!shown.file || shown.text != text || !is_same_version(shown.like, like)) {
    auto file = file_like(like, text);
    if (!file) return file;
    shown = {like, std::string(text), std::move(*file)};
  }
  return duplicate_of(shown.file);
}

Answer<UniqueFd> JudgedFiles::show(std::string_view path, const GitPlace& place) {
  if (place.role == GitRole::index) return show_index(path, place);
  const Subtree& host = territory_.host(path);
  if (place.role == GitRole::text && !path.ends_with("todo")) return host.open(path, O_RDONLY);
  auto status = host.status(path);
  if (!status) return pass(status);
  if (place.role == GitRole::config) {
    // Never the host's own file, which could get a secret while it is open.
    auto config = read_config(path);
    if (!config) return pass(config);
    return show_text(path, with_whole_index(config->inside), *status);
  }
  auto text = host.read(path, largest_judged_text);
  if (!text) return pass(text);
  return show_text(path, text_for_sandbox(*text), *status);
}

void JudgedFiles::follow_covered_files() {
  const auto list = fmt::format("/{}", covered_list_name);
  const auto size = territory_.store().status(list).value_or(FileStatus()).st_size;
  if (std::exchange(covered_list_size_, size) == size) return;
  covered_files_ = CoveredFiles(territory_.store().read(list, largest_covered_list).value_or(""));
  std::erase_if(shown_, [](const auto& each) { return each.first.ends_with("/index"); });
}

Answer<IndexPaths> JudgedFiles::covered_among(const GitPlace& place,
                                              const IndexPaths& paths) const {
  auto covered = paths.empty() ? IndexPaths() : ask_.covered_among(place.git_directory, paths);
  if (!covered) return refuse(EIO);
  return std::move(*covered);
}

Answer<UniqueFd> JudgedFiles::show_index(std::string_view path, const GitPlace& place) {
  follow_covered_files();
  auto file = territory_.host(path).open(path, O_RDONLY);
  if (!file) return file;
  auto status = status_of(file->get());
  if (!status) return pass(status);
  Shown& shown = shown_[std::string(path)];
  const auto& known = territory_.about(place);
  const Fence fence(known.fenced_checkout, territory_.plan().writable);
  const bool is_same = is_same_version(shown.like, *status);
  const auto now = &std::chrono::steady_clock::now;
  if (!is_same || (fence.stands() && now() - shown.looked > fence_lifetime)) {
    auto index = MappedFile::map(file->get());
    if (!index) return pass(index);
    IndexPaths doubted;
    IndexPaths unfenced;
    IndexPaths& own_skips = own_skips_[std::string(path)] = {};
    Answer<IndexPaths> covered;
    const auto edit_item = [&](IndexItem& item) {
      const bool may_be_covered = covered_files_.may_have(item.path);
      if (may_be_covered) {
        doubted.emplace(item.path);
      } else if (fence.surrounds(item) && item.is_skipped) {
        own_skips.emplace(item.path);
      } else if (fence.surrounds(item)) {
        item.is_skipped = item.is_fenced = !fence.is_edited(item);
        if (!item.is_fenced) unfenced.emplace(item.path);
      }
      item.is_parked = false;
      item.is_skipped = item.is_skipped || known.hidden.contains(item.path) ||
                        (may_be_covered && covered->contains(item.path));
    };
    const auto edit = [&] {
      return edit_git_index(index->bytes(), hash_size_of(place), IndexAuthor::host, edit_item);
    };
    auto edited = edit();
    covered = covered_among(place, doubted);
    if (!covered) return pass(covered);
    if (!covered->empty()) edited = edit();
    if (!is_same || unfenced != shown.edited) {
      auto copy = edited && edited->bytes ? file_like(*status, *edited->bytes) : UniqueFd();
      if (!copy) return copy;
      shown = {.like = *status, .file = std::move(*copy), .edited = std::move(unfenced)};
    }
    shown.looked = now();
  }
  return shown.file ? duplicate_of(shown.file) : std::move(file);
}

Answer<std::string> JudgedFiles::covered(std::string_view path, const std::string& text) {
  auto& known = covers_[std::string(path)];
  if (known.first != text) {
    auto answer = ask_.cover(path, text);
    if (!answer) return refuse(EIO);
    known = {text, std::move(*answer)};
  }
  return known.second;
}

Answer<JudgedFiles::Config> JudgedFiles::read_config(std::string_view path) {
  auto host = territory_.host(path).read(path, largest_judged_text);
  if (!host && host.error() != ENOENT) return pass(host);
  Config config{.host = std::move(host).value_or("")};
  auto text = covered(path, config.host);
  if (!text) return pass(text);
  config.inside = config.covered = std::move(*text);
  if (const auto held = territory_.inside().read(path, largest_judged_text)) {
    const auto base = territory_.base().read(path, largest_judged_text).value_or("");
    config.inside = carry_changes(base, *held, config.covered).value_or(config.covered);
  }
  return config;
}

std::size_t JudgedFiles::hash_size_of(const GitPlace& place) const {
  const Subtree& host = territory_.host(place.git_directory);
  const std::string own(place.git_directory);
  const bool is_linked = host.status(own + "/commondir").has_value();
  const auto config = fmt::format("{}/config", is_linked ? parent_of(parent_of(own)) : own);
  return git_hash_size(host.read(config, largest_judged_text).value_or(""));
}

std::unexpected<int> JudgedFiles::refused(std::string_view path, std::string_view reason) {
  territory_.note(path, fmt::format("refused a write, since {}", reason));
  return refuse(EPERM);
}

Answer<> JudgedFiles::land(std::string_view path, const GitPlace& place, int file,
                           std::string_view lock) {
  auto status = status_of(file);
  auto content = MappedFile::map(file);
  if (!status) return pass(status);
  if (!content) return pass(content);
  if (place.role != GitRole::index && content->bytes().size() > largest_judged_text) {
    return refused(path, "it is larger than 1 MiB");
  }
  // Whoever writes in place must take turns with the host's git too.
  const auto usual_lock = fmt::format("{}.lock", path);
  const bool takes_lock = place.role != GitRole::text && !locks_.owns(usual_lock);
  if (takes_lock && !locks_.open(usual_lock, O_WRONLY | O_CREAT, 0600)) return refuse(EBUSY);
  const mode_t mode = status->st_mode & 0775U;
  const auto done =
      place.role == GitRole::index    ? land_index(path, place, content->bytes(), *status, lock)
      : place.role == GitRole::config ? land_config(path, place, content->bytes(), mode)
                                      : land_text(path, place, content->bytes(), mode);
  if (takes_lock) std::ignore = locks_.remove(usual_lock);
  if (done && !lock.empty()) std::ignore = locks_.remove(lock);
  return done;
}

// The host keeps what it has staged for each, or goes on having nothing.
Result<EditedIndex> JudgedFiles::without_placeholders(std::string_view path, const GitPlace& place,
                                                      std::string_view index,
                                                      const IndexPaths& covered) {
  struct Staged {
    std::string object;
    bool is_skipped;
  };
  std::map<std::string, Staged, std::less<>> staged;
  const auto hash_size = hash_size_of(place);
  const auto read = [&](std::string_view name) -> std::string {
    const auto file =
        territory_.host(path).open(fmt::format("{}/{}", parent_of(path), name), O_RDONLY);
    const auto content = MappedFile::map(file ? file->get() : -1);
    if (!content) return {};
    const auto seen =
        edit_git_index(content->bytes(), hash_size, IndexAuthor::host, [&](const IndexItem& item) {
          if (!covered.contains(item.path)) return;
          staged.emplace(item.path, Staged{std::string(item.object), item.is_skipped});
        });
    return seen ? seen->shared_index : "";
  };
  if (const auto shared = read("index"); !shared.empty()) read(shared);

  return edit_git_index(index, hash_size, IndexAuthor::sandbox, [&](IndexItem& item) {
    if (!covered.contains(item.path)) return;
    const auto before = staged.find(item.path);
    item.is_dropped = before == staged.end();
    // One that git still skips has come from a commit, not from the file.
    if (item.is_dropped || (!item.is_skipped && item.object != before->second.object)) {
      territory_.note(path, left_out_of_index(item.path));
    }
    if (item.is_dropped) return;
    if (!item.is_skipped) item.object = before->second.object;
    item.is_skipped = before->second.is_skipped;
  });
}

Answer<> JudgedFiles::land_index(std::string_view path, const GitPlace& place,
                                 std::string_view bytes, const FileStatus& status,
                                 std::string_view lock) {
  follow_covered_files();
  const auto& known = territory_.about(place);
  IndexPaths doubted;
  const Fence fence(known.fenced_checkout, territory_.plan().writable);
  const IndexPaths& own_skips = own_skips_[std::string(path)];
  bool is_shown_as_it_is = known.hidden.empty() && !fence.stands();
  auto edited =
      edit_git_index(bytes, hash_size_of(place), IndexAuthor::sandbox, [&](IndexItem& item) {
        item.is_parked = item.is_gitlink && !known.submodules.contains(item.path);
        item.is_skipped = item.is_skipped && !known.hidden.contains(item.path);
        is_shown_as_it_is = is_shown_as_it_is && !item.is_parked;
        const bool was_fenced = std::exchange(item.is_fenced, false);
        const bool may_be_covered = covered_files_.may_have(item.path);
        if (may_be_covered) doubted.emplace(item.path);
        // Git hands the flag on to an entry that replaces a fenced one.
        if (was_fenced || (!may_be_covered && fence.surrounds(item))) {
          item.is_skipped = item.is_skipped && own_skips.contains(item.path);
        }
      });
  if (!edited) return refused(path, edited.error().message);
  auto covered = covered_among(place, doubted);
  if (!covered) return pass(covered);
  if (!covered->empty()) {
    auto rest = without_placeholders(path, place, edited->bytes ? *edited->bytes : bytes, *covered);
    if (!rest) return refused(path, rest.error().message);
    if (rest->bytes) edited = std::move(rest);
  }
  const Subtree& host = territory_.host(path);
  if (edited->bytes || lock.empty()) {
    auto replaced =
        host.replace(path, edited->bytes ? *edited->bytes : bytes, status.st_mode & 0775U, &status);
    if (!replaced) return replaced;
  } else {
    if (auto renamed = host.rename(lock, path); !renamed) return renamed;
    locks_.forget(lock);
  }
  // So that it is not read a second time. Either way it has the time of the sandbox's file.
  const auto now = host.status(path);
  if (now && is_shown_as_it_is && covered->empty() &&
      now->st_mtim.tv_sec == status.st_mtim.tv_sec &&
      now->st_mtim.tv_nsec == status.st_mtim.tv_nsec) {
    shown_[std::string(path)] = {.like = *now};
  }
  return {};
}

Answer<> JudgedFiles::land_text(std::string_view path, const GitPlace& place, std::string_view text,
                                mode_t mode) {
  const Subtree& host = territory_.host(path);
  const auto before = host.read(path, largest_judged_text).value_or("");
  const auto allowed = text_for_host(place.name, text, before);
  if (!allowed) return refused(path, allowed.error().message);
  if ((place.name == "commondir" || place.name == "gitdir") && text != before) {
    if (territory_.about(place).standing != Standing::free ||
        !parent_of(place.git_directory).ends_with("/worktrees")) {
      return refused(path, "it would lead the host's git elsewhere");
    }
    const auto checkout = tidy(Path(place.git_directory) / trim(text)).parent_path();
    if (place.name == "gitdir" && !territory_.may_be_checkout(checkout)) {
      return refused(path, fmt::format("a worktree in {} would be lost when the run ends; make it "
                                       "within the project, or add its parent with --write",
                                       shown(checkout)));
    }
  }
  return host.replace(path, *allowed, mode);
}

ConfigTerms JudgedFiles::terms_of(std::string_view path, const GitPlace& place) const {
  ConfigTerms terms{.is_established = territory_.about(place).standing != Standing::free,
                    .has_roaming_secret = territory_.plan().has_roaming_secret,
                    .may_be_worktree = [this, place](const std::string& value) {
                      return territory_.may_be_submodule(tidy(Path(place.git_directory) / value));
                    }};
  // A secret may have come to another config since the start.
  for (const auto& [other, texts] : covers_) {
    const auto settings = parse_git_config(texts.first);
    if (settings && has_roaming_secret(*settings)) terms.has_roaming_secret = true;
  }
  if (const auto own = own_remotes_.find(path); own != own_remotes_.end()) {
    terms.own_remotes = own->second;
  }
  return terms;
}

Answer<> JudgedFiles::land_config(std::string_view path, const GitPlace& place,
                                  std::string_view text, mode_t mode) {
  auto config = read_config(path);
  if (!config) return pass(config);
  const auto host = parse_git_config(config->host);
  const auto shown_before = parse_git_config(config->covered);
  auto written = parse_git_config(text);
  if (!host || !shown_before || !written)
    return refused(path, "it is not a config that is read alike everywhere");
  const auto inside_before = parse_git_config(config->inside).value_or(*shown_before);
  // What `with_whole_index` did is no change of the sandbox's.
  const auto is_forced = [](const auto& each) {
    return splits_index(each) && each.value == "false";
  };
  if (std::erase_if(*written, is_forced) > 0) {
    for (const auto& setting : inside_before) {
      if (splits_index(setting) && !std::ranges::any_of(*written, [&](const auto& each) {
            return each.name() == setting.name();
          })) {
        written->push_back(setting);
      }
    }
  }

  auto terms = terms_of(path, place);
  if (territory_.is_lifted(path)) {
    for (const auto& change : changes_between(inside_before, *written)) {
      terms.lifted.insert(change.setting.name());
    }
  }
  const auto verdict = judge_config(*host, *shown_before, *written, terms);
  const auto merged = with_changes(config->host, verdict.shared);
  auto base = merged ? covered(path, *merged) : refuse(EPERM);
  const auto inside = base ? with_changes(*base, verdict.held) : std::nullopt;
  if (!inside) return refused(path, "its changes can't be told apart");
  if (auto held = hold_config(path, *base, *inside); !held) return held;
  const Subtree& files = territory_.host(path);
  if (*merged == config->host && files.status(path)) return {};
  note_remotes(path, verdict.shared);
  return files.replace(path, *merged, mode);
}

void JudgedFiles::note_remotes(std::string_view path, const std::vector<SettingChange>& shared) {
  auto& own = own_remotes_[std::string(path)];
  for (const auto& change : shared) {
    const GitSetting& setting = change.setting;
    if (setting.section != "remote" || !is_remote_address(setting.pattern())) continue;
    // A worktree's config can add an address to a remote of the repository's.
    if (setting.key == "url" && change.before.empty() && path.ends_with("/config")) {
      own.insert(*setting.subsection);
    }
    if (!own.contains(*setting.subsection)) {
      territory_.note(path, fmt::format("{} has changed; check it before you fetch or push",
                                        printable(setting.name(), 100)));
    }
  }
}

Answer<> JudgedFiles::hold_config(std::string_view path, const std::string& base,
                                  const std::string& inside) {
  for (const auto& [tree, text] :
       {std::pair(&territory_.base(), &base), {&territory_.inside(), &inside}}) {
    if (base == inside) {
      std::ignore = tree->remove(path, false);
      continue;
    }
    if (auto made = tree->make_directories(parent_of(path)); !made) return made;
    if (auto put = tree->replace(path, *text, 0600); !put) return put;
  }
  return {};
}

Answer<> JudgedFiles::remove(std::string_view path) {
  if (auto removed = territory_.host(path).remove(path, false); !removed) return removed;
  shown_.erase(std::string(path));
  return hold_config(path, "", "");
}

}  // namespace postern::view
