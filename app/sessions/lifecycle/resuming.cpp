#include "app/sessions/lifecycle/resuming.hpp"

#include "app/output/output.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds first_return_retry_time{1};
constexpr std::chrono::seconds longest_return_retry_time{30};

}  // namespace

Task<Result<>> SessionResuming::read_again(FailedSession& stored) const {
  if (stored.was_read) co_return {};
  auto read = co_await store_.load_off_loop(stored.session.id, config_);
  if (!read) co_return pass(read);
  if (!table_.failed().contains(read->id)) co_return no_session(read->id);
  read->frozen = read->frozen || stored.session.frozen;
  stored.session = std::move(*read);
  stored.was_read = true;
  co_return {};
}

void SessionResuming::note_failure(FailedSession& stored, Error cause) {
  stored.cause = std::move(cause);
  ++failures_;
  if (const auto ledger = ending_.stored_ledger(stored.session.id))
    stored.session.policy_number = std::max<std::uint64_t>(ledger->counts().policy_number, 1);
}

Task<Result<>> SessionResuming::resume_all(std::optional<SessionRequest> from_flags) {
  auto ids = store_.list_ids();
  if (!ids) co_return pass(ids);
  // Now, since one that was taken over may end while another is opened.
  std::erase_if(*ids, [this](const std::string& id) { return table_.is_open(id); });
  for (const std::string& id : *ids) {
    const auto stored = std::make_shared<FailedSession>();
    stored->session.id = stored->session.name = id;
    Result<> resumed = store_.load(stored->session, config_);
    stored->was_read = resumed.has_value();
    // The flags say where it listens now, or that it is no longer wanted.
    const bool of_flags = stored->session.keeping == Keeping::with_serve_flags;
    if (of_flags && !from_flags) {
      if (auto removed = store_.remove(id); !removed) co_return removed;
      continue;
    }
    if (of_flags) {
      stored->session.exit = std::move(from_flags->exit);
      stored->session.approval_scope = from_flags->approval_scope;
      from_flags.reset();
    }
    table_.failed().emplace(id, stored);
    if (resumed) resumed = co_await resume(stored);
    if (resumed) continue;
    if (of_flags) co_return resumed;
    // That is no fault of this session's, or of those after it.
    auto either_stopped = race(proxy_.failure(), broker_.closed());
    const auto stopped = co_await within(std::chrono::milliseconds(1), std::move(either_stopped));
    if (stopped) co_return std::unexpected(*stopped);
    note_failure(*stored, resumed.error());
    warn(
        fmt::format("the session {} did not come back: {}; it is listed as failed, and tried again "
                    "until it is ended",
                    printable(stored->session.name), stored->cause.message));
  }
  if (!table_.failed().empty()) jobs_.spawn(retry_failed());
  if (!from_flags) co_return {};
  auto opened = co_await opening_.open(std::move(*from_flags));
  if (!opened) co_return pass(opened);
  co_return {};
}

// The session moves from the failed ones to the open ones as the proxy is told of it.
Task<Result<>> SessionResuming::resume(std::shared_ptr<FailedSession> stored) {
  SupervisedSession& session = stored->session;
  const std::string id = session.id;
  const bool expired = session.has_expired();
  auto ledger = co_await store_.open_ledger(id, LedgerFile::resumed);
  if (!ledger && expired) co_return co_await ending_.end_failed(id, EndCause::expired);
  if (!ledger) co_return pass(ledger);
  Admission admission{.ledger = LedgerFile::resumed, .ledger_file = std::move(*ledger)};
  auto done = co_await open_planned_exit(session, ExitOpening::after_restart, admission);
  // Opened even so, for its keeper to dismantle.
  if (expired) admission.exits.clear();
  const bool was_marked = session.frozen;
  if (done || expired) done = co_await opening_.take_in(session, std::move(admission));
  if (!done) {
    session.keeper.reset();
    session.spare_exits.clear();
    if (expired) done = co_await ending_.end_failed(id, EndCause::expired);
    co_return done;
  }
  if (expired) {
    std::ignore = co_await ending_.end(id, EndCause::expired);
    co_return {};
  }
  if (was_marked) {
    warn(
        fmt::format("the session {} came back frozen, since a change to it was not saved; check it "
                    "before you thaw it",
                    printable(table_.at(id).name)));
    std::ignore = saver_.store_frozen(id);
  }
  std::ignore = saver_.store_change(id, was_marked ? Durability::power : Durability::process);
  co_return {};
}

Task<> SessionResuming::retry_failed() {
  auto pause = first_return_retry_time;
  while (!table_.failed().empty()) {
    co_await sleep_for(pause);
    pause = std::min(2 * pause, longest_return_retry_time);
    const auto waiting = table_.failed();
    for (const auto& entry : waiting) {
      const std::shared_ptr<FailedSession>& stored = entry.second;
      if (table_.is_closing()) co_return;
      if (!table_.failed().contains(entry.first)) continue;
      Result<> resumed = co_await read_again(*stored);
      if (resumed && stored->session.keeping == Keeping::with_serve_flags) {
        resumed = fail("it is the session of --listen, which comes back only at a start");
      }
      if (resumed) resumed = co_await resume(stored);
      if (!resumed) note_failure(*stored, resumed.error());
      if (const SupervisedSession* session = table_.find(entry.first)) {
        log_line(fmt::format("the session {} has come back", printable(session->name)));
      }
      co_await next_turn();
    }
  }
}

}  // namespace postern
