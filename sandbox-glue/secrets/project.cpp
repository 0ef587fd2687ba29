#include "sandbox-glue/secrets/project.hpp"

#include <fcntl.h>

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/secrets/placeholder.hpp"

namespace postern::view {
namespace {

constexpr std::size_t project_key_bytes = 32;
// Past this many in one run, one mark puts every value of the project in doubt.
constexpr std::size_t most_doubts = 4096;
constexpr std::size_t most_shown_files = 256;
constexpr std::size_t most_shown_bytes = 64 * limits::kib;
constexpr const char* doubt_of_all = "all";

std::string samples_beside(const Path& place) {
  std::string text;
  for (const auto& stem : std::set{place, place.parent_path() / ".env"}) {
    for (const auto* ending : {".example", ".sample", ".template", ".dist"}) {
      const Path sample = stem.native() + ending;
      if (resolve(sample).path == sample) text += small_file(sample);
    }
  }
  return text;
}

std::string first_names(std::vector<std::string> names, std::size_t most) {
  const std::size_t rest = names.size() - std::min(names.size(), most);
  names.resize(names.size() - rest);
  return join(names, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::string fingerprint_by(const Secret& key, std::string_view text) {
  return to_hex(keyed_bytes(key, "fingerprint", text, 16));
}

// The name and the host count as well as the value, since they say where it goes. The second
// differs for a database's login alone.
std::pair<std::string, std::string> prints_of(const Secret& key, const FoundSecret& secret) {
  const auto print = fingerprint_by(
      key, fmt::format("{}\n{}\n{}", secret.name, secret.host, secret.value.reveal()));
  const auto& database = secret.database;
  if (!database) return {print, print};
  return {print,
          fingerprint_by(key, fmt::format("{}\n{}\n{}", print, database->server, database->user))};
}

// What a sandbox wrote stays in doubt, whichever project the directory comes to belong to.
std::vector<OtherKey> keys_around(const Path& state_directory, const Path& here,
                                  const Sharing& sharing) {
  std::vector<OtherKey> keys;
  for (const auto& directory : up_to("/", here)) {
    const Path folder = secrets_directory_of(state_directory, directory);
    for (const bool is_former : {true, false}) {
      if (!is_former && directory == sharing.key) continue;
      auto key = read_file(folder / (is_former ? former_key_file_name : key_file_name));
      if (key) keys.push_back({directory, folder / "doubted", Secret::take(*key), is_former});
    }
  }
  return keys;
}

}  // namespace

std::optional<SecretFormat> format_at(const Path& place) {
  const std::string name = place.filename();
  if (name == "config" || name == "config.worktree") return SecretFormat::git_config;
  return secret_format_of(name);
}

Result<ProjectSecrets> ProjectSecrets::open(const Path& state_directory, const Path& project,
                                            std::vector<std::string> reveal, const Path& home) {
  ProjectSecrets secrets;
  secrets.project_ = resolve(project).path;
  secrets.sharing_ = find_sharing(state_directory, secrets.project_);
  secrets.directory_ = secrets_directory_of(state_directory, secrets.sharing_.key);
  secrets.other_keys_ = keys_around(state_directory, secrets.project_, secrets.sharing_);
  const Path file = secrets.directory_ / key_file_name;
  if (is_missing(file)) {
    auto made = make_private_directory(secrets.directory_ / "doubted");
    if (made) made = create_file_once(file, random_bytes(project_key_bytes));
    if (!made) return pass(made);
  }
  auto key = read_file(file);
  if (!key) return pass(key);
  if (key->size() != project_key_bytes) {
    return fail("{} is damaged; remove it, and the project gets new placeholders", file.native());
  }
  secrets.key_ = Secret::take(*key);
  for (const auto& entry : reveal) {
    // A sandbox can make a link in the project, or a directory that is named like a variable.
    if (is_alnum_or("_", entry)) continue;
    const Path path = tidy(anchored(entry, secrets.project_, home));
    secrets.revealed_paths_.push_back(
        contains(secrets.sharing_.checkout, path) ? path : resolve(path).path);
  }
  secrets.revealed_names_ = std::move(reveal);
  return secrets;
}

std::string ProjectSecrets::fingerprint(std::string_view text) const {
  return fingerprint_by(key_, text);
}

bool ProjectSecrets::reveals(const Path& place, const std::string& name) const {
  return (!name.empty() && is_among(revealed_names_, name)) ||
         std::ranges::any_of(revealed_paths_, [&place](const Path& path) {
           return contains(path, place) || glob_matches(path.native(), place.native());
         });
}

bool ProjectSecrets::is_in_view(const Secret& value) const {
  const auto has_it = [&value](const auto& file) {
    return file.second.reveal().contains(value.reveal());
  };
  return (!revealed_.empty() && revealed_.contains(fingerprint(value.reveal()))) ||
         std::ranges::any_of(shown_, has_it);
}

bool ProjectSecrets::is_doubted_elsewhere(const FoundSecret& secret) const {
  return std::ranges::any_of(other_keys_, [&secret](const OtherKey& other) {
    const auto [of_value, of_login] = prints_of(other.key, secret);
    return !is_missing(other.doubted / of_value) || !is_missing(other.doubted / of_login) ||
           !is_missing(other.doubted / doubt_of_all);
  });
}

bool ProjectSecrets::vouches_for(const FoundSecret& secret, Author author) {
  const auto [of_value, print] = prints_of(key_, secret);
  const Path doubted = directory_ / "doubted";
  if (secret.database && !vouched_.contains(of_value) && !is_missing(doubted / of_value)) {
    return false;
  }
  if (vouched_.contains(print)) return true;
  if (!is_missing(doubted / print) || !is_missing(doubted / doubt_of_all) ||
      is_doubted_elsewhere(secret)) {
    return false;
  }
  if (author == Author::user) return vouched_.insert(print).second;
  const Path mark = doubted / (++doubts_noted_ > most_doubts ? doubt_of_all : print);
  std::ignore = make_private_directory(doubted);
  if (!UniqueFd(::open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600))) {
    log_line(fail_errno("warning: a later run will take a secret that has just appeared for your "
                        "own, since {} can't be written",
                        doubted.native())
                 .error()
                 .message);
  }
  return false;
}

std::optional<std::string> ProjectSecrets::cover(const Path& place, std::string_view text,
                                                 Author author) {
  const auto format = format_at(place);
  if (!format) return std::nullopt;
  std::vector<ReplacedSecret> secrets;
  if (author != Author::repository) secrets = real_secrets_in(key_, *format, text);
  CoveredFile file{*format};
  std::vector<ReplacedSecret> replaced;
  for (ReplacedSecret& secret : secrets) {
    const auto value = secret.found.value.reveal();
    // Also of one that is revealed, as the next run may cover it.
    const bool vouched = vouches_for(secret.found, author);
    const bool is_revealed_copy = !revealed_copies_.empty() &&
                                  !contains(sharing_.checkout, place) &&
                                  revealed_copies_.contains(fingerprint(value));
    if (is_revealed_copy || reveals(place, secret.found.name)) {
      revealed_.insert(fingerprint(value));
      continue;
    }
    if (file.secrets.size() < limits::workspace_secrets) {
      file.secrets.push_back({secret, vouched});
    }
    replaced.push_back(std::move(secret));
  }
  std::string shown_text = with_placeholders(text, replaced);
  if (*format == SecretFormat::dotenv && author != Author::unknown &&
      (shown_.size() < most_shown_files || shown_.contains(place))) {
    shown_[place] = Secret((shown_text + samples_beside(place)).substr(0, most_shown_bytes));
  }
  const bool changed = files_.erase(place) > 0 || !replaced.empty();
  if (!replaced.empty()) files_.emplace(place, std::move(file));
  if (changed && on_change_) on_change_();
  if (replaced.empty()) return std::nullopt;
  return shown_text;
}

std::optional<std::string> ProjectSecrets::cover_one(const Path& label, const Path& place,
                                                     SecretFormat format, const FoundSecret& found,
                                                     Author author) {
  auto placeholder = stand_in_for(key_, found);
  if (!placeholder) return std::nullopt;
  const bool vouched = vouches_for(found, author);
  if (reveals(place, found.name)) {
    revealed_.insert(fingerprint(found.value.reveal()));
    revealed_copies_.insert(fingerprint(found.value.reveal()));
    return std::nullopt;
  }
  auto& secrets = files_.try_emplace(label, CoveredFile{format}).first->second.secrets;
  if (secrets.size() < limits::workspace_secrets)
    secrets.push_back({{found, *placeholder}, vouched});
  return placeholder;
}

Result<std::string> ProjectSecrets::restore(const Path& place, std::string_view real,
                                            std::string_view edited) const {
  const auto format = format_at(place);
  if (!format) return std::string(edited);
  return restore_text(key_, *format, real, edited);
}

std::string ProjectSecrets::summary() const {
  constexpr std::size_t most_files = 5;
  constexpr std::size_t most_names = 6;
  std::vector<std::string> parts;
  std::vector<std::string> elsewhere;
  for (const auto& [place, file] : files_) {
    std::vector<std::string> names;
    std::set<std::string> seen;
    for (const auto& secret : file.secrets) {
      const std::string& name = secret.found.name;
      if (!name.empty() && seen.insert(name).second) names.push_back(printable(name, 64));
    }
    (contains(project_, place) ? parts : elsewhere)
        .push_back(shown(place, project_) +
                   (names.empty() ? "" : " (" + first_names(names, most_names) + ")"));
  }
  parts.insert(parts.end(), elsewhere.begin(), elsewhere.end());
  if (parts.empty()) return {};
  return fmt::format("placeholders replace the secrets in {}; --reveal NAME|PATH shows one",
                     first_names(parts, most_files));
}

}  // namespace postern::view
