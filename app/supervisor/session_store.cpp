#include "app/supervisor/session_store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "app/supervisor/stored_format.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::uint64_t session_format_version = 1;
constexpr std::chrono::seconds ledger_lock_patience{10};

struct SealedPart {
  std::optional<SecretInTransit> password;
  std::map<std::string, std::string> placeholders;
};
BOOST_DESCRIBE_STRUCT(SealedPart, (), (password, placeholders))

// Policies are stored as people write them, which stays readable when `PolicySettings` grows.
// Members that a later release adds must be optional.
struct SessionFile {
  std::uint64_t version;
  std::string name;
  bool made_by_serve_flags;
  WallTime started;
  std::optional<WallTime> expires;
  std::map<std::string, std::string> details;
  std::map<std::string, std::string> labels;
  std::string tenant;
  std::string approval_scope;
  std::optional<ExitPlan> exit;
  std::optional<PolicyText> policy;
  std::vector<std::string> policy_credentials;
  std::vector<WrittenRule> added_allow;
  std::vector<WrittenRule> added_deny;
  std::optional<std::string> sealed;
};
BOOST_DESCRIBE_STRUCT(SessionFile, (),
                      (version, name, made_by_serve_flags, started, expires, details, labels,
                       tenant, approval_scope, exit, policy, policy_credentials, added_allow,
                       added_deny, sealed))

Result<SessionFile> read_session_file(const std::filesystem::path& path) {
  auto text = read_file(path);
  if (!text) return pass(text);
  auto document = parse_versioned(*text, session_format_version);
  if (!document) return pass(document);
  return from_json<SessionFile>(*document);
}

Result<> restore_policy(const SessionFile& file, Config config, SupervisedSession& session) {
  auto allow = read_written_rules(file.added_allow, AddedAs::allow);
  if (!allow) return pass(allow);
  auto deny = read_written_rules(file.added_deny, AddedAs::deny);
  if (!deny) return pass(deny);
  session.added_allow = std::move(*allow);
  session.added_deny = std::move(*deny);
  if (!file.policy) return {};
  // What the config has stopped granting is taken away later, as it is after a reload.
  config.network.grantable = {*Cidr::parse("0.0.0.0/0"), *Cidr::parse("::/0")};
  for (const auto& name : file.policy_credentials)
    config.credentials.insert_or_assign(name, CredentialConfig());
  auto policy = read_own_policy(*file.policy, std::move(config));
  if (!policy) return pass(policy);
  session.own_policy = std::move(*policy);
  return {};
}

// As `replace_file`, without waiting for the disk.
Result<> replace_in_cache(const std::filesystem::path& path, std::string_view content) {
  const std::string draft = path.native() + ".tmp";
  const UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file && write_all(file.get(), content) && ::rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  return fail_errno("cannot write {}", path.native());
}

}  // namespace

std::filesystem::path SessionStore::file(const std::string& id, std::string_view extension) const {
  return directory_ / fmt::format("{}.{}", id, extension);
}

Result<std::vector<std::string>> SessionStore::list_ids() const {
  if (auto made = make_private_directory(directory_); !made) return pass(made);
  std::vector<std::string> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
       entry.increment(error)) {
    const auto& path = entry->path();
    const std::string id = path.stem();
    if (path.extension() == ".json") ids.push_back(id);
    const bool orphan = (path.extension() == ".ledger" || path.extension() == ".allowances") &&
                        ::access(file(id, "json").c_str(), F_OK) != 0 &&
                        ::access(file(id, "json.failed").c_str(), F_OK) != 0;
    if (orphan || path.extension() == ".tmp") ::unlink(path.c_str());
  }
  if (error) return fail("cannot list {}: {}", directory_.native(), error.message());
  std::ranges::sort(ids);
  return ids;
}

Result<SupervisedSession> SessionStore::load(const std::string& id, const Config& config) const {
  auto stored = read_session_file(file(id, "json"));
  if (!stored) return pass(stored);
  SupervisedSession session{
      .id = id,
      .name = stored->name,
      .details = stored->details,
      .started = stored->started,
      .approval_scope = stored->approval_scope,
      .tenant = stored->tenant,
      .labels = stored->labels,
      .expires = stored->expires,
      .exit = stored->exit,
      .opens_any_address = stored->made_by_serve_flags,
      .keeping = stored->made_by_serve_flags ? Keeping::with_serve_flags : Keeping::until_ended};
  if (auto restored = restore_policy(*stored, config, session); !restored) return pass(restored);
  if (!stored->sealed) return session;
  auto text = sealer_.unseal("session " + id, *stored->sealed);
  if (!text) return pass(text);
  auto part = from_json<SealedPart>(parse_json(text->reveal()).value_or(nullptr));
  if (!part) return pass(part);
  if (session.exit) session.exit->password = std::move(part->password);
  session.known_placeholders = std::move(part->placeholders);
  return session;
}

Result<> SessionStore::save(const SupervisedSession& session, Durability durability) const {
  SessionFile stored{.version = session_format_version,
                     .name = session.name,
                     .made_by_serve_flags = session.keeping == Keeping::with_serve_flags,
                     .started = session.started,
                     .expires = session.expires,
                     .details = session.details,
                     .labels = session.labels,
                     .tenant = session.tenant,
                     .approval_scope = session.approval_scope,
                     .exit = session.exit,
                     .added_allow = written_rules(session.added_allow),
                     .added_deny = written_rules(session.added_deny)};
  if (session.own_policy) {
    stored.policy = session.own_policy->written;
    stored.policy_credentials = session.own_policy->settings.credentials;
  }
  SealedPart part{.placeholders = session.known_placeholders};
  if (stored.exit) part.password = std::exchange(stored.exit->password, std::nullopt);
  if (part.password || !part.placeholders.empty()) {
    auto sealed = sealer_.seal("session " + session.id, write_json(to_json(part)));
    if (!sealed) return pass(sealed);
    stored.sealed = std::move(*sealed);
  }
  const auto path = file(session.id, "json");
  const auto text = write_json(to_json(stored)) + "\n";
  return durability == Durability::power ? replace_file(path, text) : replace_in_cache(path, text);
}

Result<> SessionStore::remove(const std::string& id) const {
  for (const auto& path : {file(id, "json"), file(id, "ledger"), file(id, "allowances")}) {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
      return fail_errno("cannot remove {}", path.native());
    }
  }
  return {};
}

void SessionStore::sync() const {
  const UniqueFd directory(::open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory) ::fsync(directory.get());
}

std::filesystem::path SessionStore::set_aside(const std::string& id) const {
  const auto path = file(id, "json");
  const auto aside = file(id, "json.failed");
  return ::rename(path.c_str(), aside.c_str()) == 0 ? aside : path;
}

Task<Result<UniqueFd>> SessionStore::open_ledger(std::string id, LedgerFile kind) const {
  const auto path = file(id, "ledger");
  const int creation = kind == LedgerFile::fresh ? O_CREAT | O_EXCL : 0;
  UniqueFd ledger(::open(path.c_str(), O_RDWR | O_CLOEXEC | creation, 0600));
  if (!ledger) co_return fail_errno("cannot open {}", path.native());
  const auto deadline = Clock::now() + ledger_lock_patience;
  while (::flock(ledger.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || Clock::now() > deadline) {
      co_return fail_errno("cannot lock {}", path.native());
    }
    co_await sleep_for(std::chrono::milliseconds(10));
  }
  co_return std::move(ledger);
}

}  // namespace postern
