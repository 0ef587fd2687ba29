#include "app/state/reseal.hpp"

#include <sys/stat.h>

#include <set>
#include <vector>

#include "app/state/seal_purposes.hpp"
#include "broker/sealing.hpp"
#include "broker/sources/refresh_chain.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

// The broker of a daemon that was killed first revokes its leases.
constexpr std::chrono::seconds last_broker_patience{2};

using FilePaths = std::vector<std::filesystem::path>;

Result<FilePaths> files_below(const std::filesystem::path& directory) {
  FilePaths files;
  std::error_code error;
  const auto follow = std::filesystem::directory_options::follow_directory_symlink;
  for (std::filesystem::recursive_directory_iterator entry(directory, follow, error), end;
       !error && entry != end; entry.increment(error)) {
    if (std::error_code ignored; !entry->is_directory(ignored)) files.push_back(entry->path());
  }
  if (!error || is_missing(directory)) return files;
  return fail("cannot list {}: {}", directory.native(), error.message());
}

dev_t device_of_directory(const std::filesystem::path& directory) {
  struct stat status{};
  return ::stat(directory.c_str(), &status) == 0 ? status.st_dev : 0;
}

Result<UniqueFd> lock_out_brokers(const StateDirectory& state) {
  auto lock = state.lock(sealing_lock_name, last_broker_patience);
  if (!lock || *lock) return lock;
  return fail(
      "a `run`, a daemon that is finishing its flows, or another reseal is using {}; end it first",
      state.path().native());
}

// Those of the first release take no lock.
Result<> check_nothing_listens(const StateDirectory& state) {
  auto sockets = files_below(state.control());
  if (!sockets) return pass(sockets);
  for (const auto& path : *sockets) {
    if (connect_unix(path)) {
      return fail("a `run` is using {}; end it first", state.path().native());
    }
  }
  return {};
}

// Soon nothing else opens the state, so it must still be there after this process, or a power cut.
Result<> make_key_last(const std::filesystem::path& key_file) {
  std::error_code error;
  const auto file = std::filesystem::canonical(key_file, error);
  if (error || !std::filesystem::is_regular_file(file, error)) {
    return fail("the new key must be in a regular file, and {} is none", key_file.native());
  }
  // Some file systems for secrets can't sync, and have nothing to write.
  std::ignore = sync_path(file);
  std::ignore = sync_path(file.parent_path());
  return {};
}

// An empty file stands for one that is to go.
Result<> move_into_place(const StateDirectory& state) {
  const auto ready = state.path() / resealed_files_name;
  // No file may move unless the decision would outlast a power cut.
  if (auto synced = sync_path(state.path()); !synced) return synced;
  auto files = files_below(ready);
  if (!files) return pass(files);
  std::set<std::filesystem::path> directories{state.path()};
  std::error_code error;
  for (const auto& file : *files) {
    const auto target = state.path() / file.lexically_relative(ready);
    directories.insert(target.parent_path());
    if (std::filesystem::is_empty(file, error)) {
      std::filesystem::remove(target, error);
    } else {
      std::filesystem::rename(file, target, error);
    }
    if (error) return fail("cannot replace {}: {}", target.native(), error.message());
  }
  for (const auto& directory : directories) {
    if (auto synced = sync_path(directory); !synced) return synced;
  }
  std::filesystem::remove_all(ready, error);
  if (error) return fail("cannot remove {}: {}", ready.native(), error.message());
  return sync_path(state.path());
}

Result<> finish_under_lock(const StateDirectory& state) {
  const auto moved = move_into_place(state);
  if (moved) return {};
  return fail("{}; nothing is lost, and 'postern state reseal' finishes the change of key",
              moved.error().message);
}

// Writes the files as they are to be, and changes none that counts.
class ResealDraft {
 public:
  ResealDraft(const StateDirectory& state, const KeyChange& change)
      : state_(state),
        change_(change),
        old_(change.from, false),
        new_(change.to.value_or(draft_of(state.sealing_key())), !change.to) {}
  ResealDraft(const ResealDraft&) = delete;
  ResealDraft& operator=(const ResealDraft&) = delete;
  ~ResealDraft() { discard(); }

  Result<Resealed> write() {
    discard();
    Resealed counts;
    auto done = prepare_keys();
    if (done) done = add_all(state_.sessions(), &ResealDraft::session_file, counts.sessions);
    if (done)
      done = add_all(state_.tenants(), &ResealDraft::tenant_file, counts.tenant_credentials);
    if (done) {
      done = add_all(refresh_token_directory(state_.path()), &ResealDraft::refresh_token_file,
                     counts.refresh_tokens);
    }
    if (!done) return pass(done);
    return counts;
  }

  Result<> decide() const {
    if (auto synced = sync_directories(); !synced) return synced;
    const auto ready = state_.path() / resealed_files_name;
    if (::rename(root_.c_str(), ready.c_str()) == 0) return {};
    return fail_errno("cannot rename {}", root_.native());
  }

 private:
  // Gives a file's new content, which is empty if it has nothing sealed.
  using Rewrite = Result<std::string> (ResealDraft::*)(const std::filesystem::path&);

  void discard() const {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::filesystem::path draft_of(const std::filesystem::path& file) const {
    return root_ / file.lexically_relative(state_.path());
  }

  Result<> prepare_keys() {
    if (auto made = make_private_directory(root_); !made) return made;
    if (change_.to) {
      if (auto lasts = make_key_last(*change_.to); !lasts) return lasts;
    }
    auto probe = new_.seal("probe", "probe");
    if (!probe) return pass(probe);
    if (old_.unseal("probe", *probe)) {
      return fail("{} holds the key that the config has; change the config only afterwards",
                  change_.to.value_or("").native());
    }
    const bool leaves_default_key = change_.to && change_.from == state_.sealing_key();
    return leaves_default_key ? add(state_.sealing_key(), "") : Result<>();
  }

  Result<> add(const std::filesystem::path& file, std::string_view content) const {
    if (device_of_directory(file.parent_path()) != device_of_directory(root_)) {
      return fail("{} is on another file system than the state directory", file.native());
    }
    const auto draft = draft_of(file);
    if (auto made = make_private_directory(draft.parent_path()); !made) return made;
    return replace_file(draft, content);
  }

  Result<> add_all(const std::filesystem::path& directory, Rewrite rewrite, std::size_t& count) {
    auto files = files_below(directory);
    if (!files) return pass(files);
    for (const auto& file : *files) {
      const std::string name = file.filename();
      // The old key would open what a killed process left half written.
      if (name.ends_with(".tmp")) {
        if (auto added = add(file, ""); !added) return added;
      } else if (name.ends_with(".json") || name.ends_with(".json.frozen") ||
                 name.ends_with(".json.failed")) {
        auto content = (this->*rewrite)(file);
        if (!content) {
          return fail("{}. Bring back the file or its key, or move it away",
                      content.error().message);
        }
        if (content->empty()) continue;
        if (auto added = add(file, *content); !added) return added;
        ++count;
      }
    }
    return {};
  }

  Result<> sync_directories() const {
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator entry(root_, error), end;
         !error && entry != end; entry.increment(error)) {
      if (!entry->is_directory(error)) continue;
      if (auto synced = sync_path(entry->path()); !synced) return synced;
    }
    if (error) return fail("cannot list {}: {}", root_.native(), error.message());
    return sync_path(root_);
  }

  // The other members stay as they are, whichever release wrote them.
  Result<std::string> reseal_member(const std::filesystem::path& file, std::string_view purpose) {
    auto text = read_file(file);
    if (!text) return text;
    auto document = parse_json(*text).value_or(nullptr);
    if (!document.is_object()) return fail("{} is damaged", file.native());
    if (json_member(document, "sealed").is_null()) return std::string();
    const auto sealed = from_json<std::string>(json_member(document, "sealed")).value_or("");
    auto secret = old_.unseal(purpose, sealed);
    if (!secret && new_.unseal(purpose, sealed)) return std::string();
    if (!secret) return fail("cannot open {}: {}", file.native(), secret.error().message);
    auto fresh = new_.seal(purpose, secret->reveal());
    if (!fresh) return fresh;
    document.get_object()["sealed"] = *fresh;
    return write_json(document) + "\n";
  }

  Result<std::string> session_file(const std::filesystem::path& file) {
    const std::string name = file.filename();
    return reseal_member(file, session_seal_purpose(name.substr(0, name.find('.'))));
  }

  Result<std::string> tenant_file(const std::filesystem::path& file) {
    return reseal_member(
        file, tenant_seal_purpose(file.parent_path().filename().native(), file.stem().native()));
  }

  Result<std::string> refresh_token_file(const std::filesystem::path& file) {
    auto token = read_refresh_token(file, old_);
    if (token) return seal_refresh_token(file, *token, new_);
    if (read_refresh_token(file, new_)) return std::string();
    return pass(token);
  }

  const StateDirectory& state_;
  const KeyChange& change_;
  std::filesystem::path root_ = state_.path() / fmt::format("{}.tmp", resealed_files_name);
  Sealer old_;
  Sealer new_;
};

}  // namespace

Result<Resealed> reseal(const StateDirectory& state, const KeyChange& change) {
  auto daemon_lock = state.lock("serve", {});
  if (!daemon_lock) return pass(daemon_lock);
  if (!*daemon_lock) return fail("a daemon is running on {}; stop it first", state.path().native());
  if (auto quiet = check_nothing_listens(state); !quiet) return pass(quiet);
  auto lock = lock_out_brokers(state);
  if (!lock) return pass(lock);
  if (!is_missing(state.path() / resealed_files_name)) {
    return fail("another change of key has just been cut short; try again");
  }
  ResealDraft draft(state, change);
  auto counts = draft.write();
  const auto decided = counts ? draft.decide() : pass(counts);
  if (!decided) return fail("nothing was changed: {}", decided.error().message);
  if (auto finished = finish_under_lock(state); !finished) return pass(finished);
  return counts;
}

Result<bool> finish_resealing(const StateDirectory& state) {
  if (is_missing(state.path() / resealed_files_name)) return false;
  auto lock = lock_out_brokers(state);
  if (!lock) return pass(lock);
  if (auto finished = finish_under_lock(state); !finished) return pass(finished);
  return true;
}

}  // namespace postern
