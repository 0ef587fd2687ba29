#include "app/state/session_store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <set>

#include "app/state/seal_purposes.hpp"
#include "proxy/core/files.hpp"
#include "proxy/io/off_loop.hpp"

namespace postern {
namespace {

constexpr std::uint64_t session_format_version = 1;
constexpr std::chrono::seconds ledger_lock_patience{10};

struct SealedPart {
  std::optional<SecretInTransit> password;
  std::map<std::string, std::string> placeholders;
  std::optional<CreationMark> creation;  // its digest would let a password be guessed
};
BOOST_DESCRIBE_STRUCT(SealedPart, (), (password, placeholders, creation))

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
  std::optional<CredentialHistory> credential_history;
  std::optional<std::vector<std::string>> denied_by_answer;
  std::optional<std::vector<std::string>> answers_set_aside;
  std::optional<SyntheticRange> synthetic;
};
BOOST_DESCRIBE_STRUCT(SessionFile, (),
                      (version, name, made_by_serve_flags, started, expires, details, labels,
                       tenant, approval_scope, exit, policy, policy_credentials, added_allow,
                       added_deny, sealed, credential_history, denied_by_answer, answers_set_aside,
                       synthetic))

bool is_session_file(const std::filesystem::path& path) {
  return path.native().ends_with(".json") || path.native().ends_with(".json.frozen");
}

std::string session_id_of(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.find('.'));
}

// The sandbox chose the path in a question. One that makes no rule is only asked about again.
std::vector<Rule> read_written_answers(const std::optional<std::vector<std::string>>& written) {
  std::vector<Rule> answers;
  for (const auto& text : written.value_or(std::vector<std::string>())) {
    if (auto rule = parse_rule(text, "answer")) answers.push_back(std::move(*rule));
  }
  return answers;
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
  auto failure = fail_errno("cannot write {}", path.native());
  ::unlink(draft.c_str());
  return failure;
}

}  // namespace

std::filesystem::path SessionStore::file(const std::string& id, std::string_view extension) const {
  return directory_ / fmt::format("{}.{}", id, extension);
}

bool SessionStore::has(const std::string& id, std::string_view extension) const {
  return ::access(file(id, extension).c_str(), F_OK) == 0;
}

bool SessionStore::is_stored(const std::string& id) const {
  // Version 0.1.0 set sessions aside as `ID.json.failed`, for their user to rename back.
  return has(id, "json") || has(id, "json.frozen") || has(id, "json.failed");
}

std::vector<std::filesystem::path> SessionStore::stray_namespace_notes() const {
  std::vector<std::filesystem::path> notes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
       entry.increment(error)) {
    const auto& path = entry->path();
    if (path.extension() == ".netns" && !is_stored(session_id_of(path))) notes.push_back(path);
  }
  return notes;
}

void SessionStore::try_key(KeyTrial& trial) const {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end;
       !error && entry != end && !trial.fits; entry.increment(error)) {
    if (!is_session_file(entry->path())) continue;
    const auto stored = read_versioned<SessionFile>(entry->path(), session_format_version);
    if (!stored || !stored->sealed) continue;
    const auto purpose = session_seal_purpose(session_id_of(entry->path()));
    trial.note(entry->path(), sealer_.unseal(purpose, *stored->sealed));
  }
}

Result<std::vector<std::string>> SessionStore::list_ids() const {
  if (auto made = make_private_directory(directory_); !made) return pass(made);
  std::set<std::string> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
       entry.increment(error)) {
    const auto& path = entry->path();
    const std::string id = session_id_of(path);
    if (is_session_file(path)) ids.insert(id);
    // After a takeover, a broker may be writing a draft of its allowances.
    const bool of_broker = path.filename().native().contains(".allowances");
    const bool orphan = (path.extension() == ".ledger" || of_broker) && !is_stored(id);
    if (orphan || (path.extension() == ".tmp" && !of_broker)) ::unlink(path.c_str());
  }
  if (error) return fail("cannot list {}: {}", directory_.native(), error.message());
  return std::vector(ids.begin(), ids.end());
}

Result<> SessionStore::load(SupervisedSession& session, const Config& config) const {
  session.frozen = has(session.id, "json.frozen");
  const bool only_marked = session.frozen && !has(session.id, "json");
  const auto path = file(session.id, only_marked ? "json.frozen" : "json");
  auto stored = read_versioned<SessionFile>(path, session_format_version);
  if (!stored) return fail("cannot use {}: {}", path.native(), stored.error().message);
  session.name = stored->name;
  session.details = stored->details;
  session.started = stored->started;
  session.approval_scope = stored->approval_scope;
  session.tenant = stored->tenant;
  session.labels = stored->labels;
  session.expires = stored->expires;
  session.exit = stored->exit;
  session.synthetic = stored->synthetic.value_or(SyntheticRange());
  session.opens_any_address = stored->made_by_serve_flags;
  session.keeping = stored->made_by_serve_flags ? Keeping::with_serve_flags : Keeping::until_ended;
  session.credentials.history = stored->credential_history.value_or(CredentialHistory());
  session.restraints = {.denied = read_written_answers(stored->denied_by_answer),
                        .set_aside = read_written_answers(stored->answers_set_aside)};
  if (auto restored = restore_policy(*stored, config, session); !restored) return restored;
  if (!stored->sealed) return {};
  auto text = sealer_.unseal(session_seal_purpose(session.id), *stored->sealed);
  if (!text) return fail("cannot open {}: {}", path.native(), text.error().message);
  auto part = from_json<SealedPart>(parse_json(text->reveal()).value_or(nullptr));
  if (!part) return pass(part);
  if (session.exit) session.exit->password = std::move(part->password);
  session.credentials.placeholders = std::move(part->placeholders);
  session.creation = std::move(part->creation);
  return {};
}

Task<Result<SupervisedSession>> SessionStore::load_off_loop(const std::string& id,
                                                            const Config& config) const {
  return off_loop<SupervisedSession>([id, config, directory = directory_,
                                      sealer = sealer_]() mutable -> Result<SupervisedSession> {
    SupervisedSession session{.id = id};
    if (auto loaded = SessionStore(directory, sealer).load(session, config); !loaded)
      return pass(loaded);
    return session;
  });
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
                     .added_deny = written_rules(session.added_deny),
                     .credential_history = session.credentials.history,
                     .denied_by_answer = describe_each(session.restraints.denied),
                     .answers_set_aside = describe_each(session.restraints.set_aside),
                     .synthetic = session.synthetic};
  if (session.own_policy) {
    stored.policy = session.own_policy->written;
    stored.policy_credentials = session.own_policy->settings.credentials;
  }
  SealedPart part{.placeholders = session.credentials.placeholders, .creation = session.creation};
  if (stored.exit) part.password = std::exchange(stored.exit->password, std::nullopt);
  if (part.password || part.creation || !part.placeholders.empty()) {
    auto sealed = sealer_.seal(session_seal_purpose(session.id), write_json(to_json(part)));
    if (!sealed) return pass(sealed);
    stored.sealed = std::move(*sealed);
  }
  const auto path = file(session.id, "json");
  const auto text = write_json(to_json(stored)) + "\n";
  auto saved =
      durability == Durability::power ? replace_file(path, text) : replace_in_cache(path, text);
  if (saved) ::unlink(file(session.id, "json.frozen").c_str());
  return saved;
}

Result<> SessionStore::mark_frozen(const std::string& id) const {
  const auto path = file(id, "json");
  if (::rename(path.c_str(), file(id, "json.frozen").c_str()) == 0) return sync();
  if (errno == ENOENT) return {};
  return fail_errno("cannot rename {}", path.native());
}

Result<> SessionStore::remove(const std::string& id) const {
  for (const auto* extension : {"json", "json.frozen", "ledger", "allowances"}) {
    const auto path = file(id, extension);
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
      return fail_errno("cannot remove {}", path.native());
    }
  }
  return {};
}

Result<> SessionStore::sync() const {
  return sync_path(directory_);
}

Result<> SessionStore::sync_ledger(const std::string& id) const {
  return sync_path(file(id, "ledger"));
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
  // So that a successor can share it.
  if (::flock(ledger.get(), LOCK_SH | LOCK_NB) != 0) {
    co_return fail_errno("cannot lock {}", path.native());
  }
  co_return std::move(ledger);
}

Result<UniqueFd> SessionStore::share_ledger(const std::string& id) const {
  const auto path = file(id, "ledger");
  UniqueFd ledger(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!ledger || ::flock(ledger.get(), LOCK_SH | LOCK_NB) != 0) {
    return fail_errno("cannot open {}", path.native());
  }
  return ledger;
}

}  // namespace postern
