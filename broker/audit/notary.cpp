#include "broker/audit/notary.hpp"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "broker/audit/housekeeping.hpp"
#include "broker/audit/ledger.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::size_t most_audit_streams = 1024;
constexpr std::chrono::seconds sealing_patience{5};
constexpr std::chrono::minutes ledger_note_interval{1};
constexpr std::chrono::seconds surely_synced_after{2};
constexpr std::chrono::minutes tidying_interval{10};
// Tidying takes longer the more streams there are, so a short `run` does it only if nobody else
// has.
constexpr std::chrono::seconds first_tidying_delay{1};
constexpr std::chrono::hours overdue_tidying{1};

bool is_plain_name(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text.size() <= 64 && is_alnum_or(punctuation, text);
}

}  // namespace

// The key and the ledger, and a thread for the work that waits for the disk.
class AuditNotary::Office {
 public:
  Office(const AuditNotary& notary, const AuditKey& audit_key)
      : key(audit_key),
        ledger(notary.directory_, audit_key),
        notary_(notary),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void sync_soon() { request(sync_wanted_); }
  void tidy_soon() { request(tidying_wanted_); }

  const AuditKey key;
  const AuditLedger ledger;

 private:
  void request(bool& wanted) {
    const std::lock_guard lock(mutex_);
    wanted = true;
    changed_.notify_one();
  }

  bool has_work() const { return sync_wanted_ || tidying_wanted_; }

  void run(const std::stop_token& stop) {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    auto next_look = Clock::now();
    if (time_since_tidying(notary_.directory_) < overdue_tidying) next_look += first_tidying_delay;
    std::unique_lock lock(mutex_);
    do {
      changed_.wait_until(lock, stop, next_look, [this] { return has_work(); });
      const bool sync = std::exchange(sync_wanted_, false);
      bool tidy = std::exchange(tidying_wanted_, false);
      lock.unlock();
      if (auto synced = sync ? ledger.sync() : Result<>(); !synced)
        log_line(synced.error().message);
      if (Clock::now() >= next_look) {
        next_look = Clock::now() + std::chrono::minutes(1);
        tidy |= time_since_tidying(notary_.directory_) >= tidying_interval;
      }
      if (tidy) tidy_now(stop);
      lock.lock();
    } while (has_work() || !stop.stop_requested());
  }

  void tidy_now(const std::stop_token& stop) {
    auto done =
        tidy_audit_directory(notary_.directory_, notary_.key_directory_, notary_.settings_, stop);
    if (!done && !warned_) log_line(done.error().message);
    warned_ = !done;
  }

  const AuditNotary& notary_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool sync_wanted_ = false;
  bool tidying_wanted_ = false;
  bool warned_ = false;
  std::jthread thread_;
};

template <class Message>
void AuditNotary::answer_on(Channel& proxy) {
  proxy.serve<Message>(
      [this](Message message, const Descriptors& /*fds*/) { return answer(std::move(message)); });
}

AuditNotary::AuditNotary() = default;

AuditNotary::~AuditNotary() {
  if (!own_stream_) return;
  auto sealed = write_own_stream();
  if (sealed) sealed = sign_own_stream(true);
  if (sealed) sealed = seal(own_stream_->last(), false);
  if (!sealed) log_line(sealed.error().message);
}

void AuditNotary::serve(Channel& proxy) {
  answer_on<OpenAuditStream>(proxy);
  answer_on<SignCheckpoint>(proxy);
  answer_on<SealAuditStream>(proxy);
}

void AuditNotary::configure(const std::filesystem::path& directory,
                            const std::filesystem::path& state_directory,
                            const AuditSettings& settings) {
  if (!directory_.empty()) return;
  directory_ = directory;
  key_directory_ = audit_key_directory(state_directory);
  settings_ = settings;
  changed_.notify();
}

Task<Result<Done>> AuditNotary::answer(OpenAuditStream message) {
  // The supervisor configures both processes at once.
  while (directory_.empty()) co_await changed_;
  if (auto opened = open(message.stream, message.file, true); !opened) co_return pass(opened);
  if (auto replaced = find_unsealed({message.replaces}, true)) (*replaced)->sealed = true;
  co_return Done{};
}

Task<Result<Checkpoint>> AuditNotary::answer(SignCheckpoint message) {
  auto checkpoint = sign(message.point, message.final, true);
  if (checkpoint && message.rotated) office_->tidy_soon();
  co_return checkpoint;
}

Task<Result<Done>> AuditNotary::answer(SealAuditStream message) {
  if (auto sealed = seal(message.point, true); !sealed) co_return pass(sealed);
  co_return Done{};
}

Result<> AuditNotary::open(const std::string& stream, const std::string& file, bool of_proxy) {
  if (!is_plain_name(stream, "") || !is_plain_name(file, "-.") || streams_.contains(stream) ||
      streams_.size() >= most_audit_streams) {
    return fail("the broker will not open that audit stream");
  }
  if (!office_) {
    auto key = AuditKey::load_or_create(key_directory_);
    if (!key) return pass(key);
    office_ = std::make_unique<Office>(*this, *key);
  }
  if (auto noted = office_->ledger.append({{LedgerEvent::opened, {stream}, file}}); !noted)
    return noted;
  office_->sync_soon();
  streams_[stream] = {.of_proxy = of_proxy, .last_signed = {stream}, .noted_at = Clock::now()};
  return {};
}

Result<AuditNotary::Stream*> AuditNotary::find_unsealed(const ChainPoint& point, bool of_proxy) {
  const auto found = streams_.find(point.stream);
  if (found == streams_.end() || found->second.of_proxy != of_proxy || found->second.sealed ||
      point.hash.size() != 64 || !is_plain_name(point.hash, "")) {
    return fail("the broker has no such audit stream open");
  }
  return &found->second;
}

Result<Checkpoint> AuditNotary::sign(const ChainPoint& point, bool final, bool of_proxy) {
  auto found = find_unsealed(point, of_proxy);
  if (!found) return pass(found);
  Stream& stream = **found;
  const bool goes_on =
      point.seq > stream.last_signed.seq ||
      (point.seq == stream.last_signed.seq && point.hash == stream.last_signed.hash);
  if (stream.final || !goes_on)
    return fail("the broker will not sign an audit stream's past again");
  // The ledger must not tell of a record that a power cut could still take back.
  const auto now = Clock::now();
  if (stream.last_signed.seq > 0 && now - stream.noted_at >= ledger_note_interval &&
      now - stream.signed_at >= surely_synced_after &&
      office_->ledger.append({{LedgerEvent::reached, stream.last_signed}})) {
    stream.noted_at = now;
  }
  stream.last_signed = point;
  stream.signed_at = now;
  stream.final = final;
  Checkpoint checkpoint{point, final, format_time(wall_now()), office_->key.id()};
  checkpoint.signature = office_->key.sign(checkpoint.signed_text());
  return checkpoint;
}

Result<> AuditNotary::seal(const ChainPoint& point, bool of_proxy) {
  auto found = find_unsealed(point, of_proxy);
  if (!found) return pass(found);
  Stream& stream = **found;
  if (point.seq != (stream.final ? stream.last_signed.seq + 1 : 0) ||
      (!stream.final && stream.last_signed.seq > 0)) {
    return fail("an audit stream must end with its final checkpoint");
  }
  // This needs no sync: should it be lost, the final checkpoint is there.
  auto noted = office_->ledger.append({{LedgerEvent::sealed, point}});
  stream.sealed = true;
  changed_.notify();
  return noted;
}

Task<> AuditNotary::proxy_streams_sealed() {
  const auto is_open = [](const auto& entry) {
    return entry.second.of_proxy && !entry.second.sealed;
  };
  while (std::ranges::any_of(streams_, is_open)) co_await changed_;
}

Task<> AuditNotary::finish(Channel& proxy) {
  co_await within(sealing_patience, unless(proxy_streams_sealed(), proxy.closed()));
  for (const auto& [name, stream] : streams_) {
    if (!stream.of_proxy || stream.sealed || stream.last_signed.seq == 0) continue;
    if (auto noted = office_->ledger.append({{LedgerEvent::reached, stream.last_signed}}); !noted) {
      log_line(noted.error().message);
    }
  }
}

Result<> AuditNotary::open_own_stream() {
  if (auto made = make_private_directory(directory_); !made) return made;
  auto writer = AuditWriter::open(directory_, settings_.rotate_size);
  if (!writer) return pass(writer);
  auto opened = open((*writer)->last().stream, (*writer)->file_name(), false);
  if (opened) {
    if (own_stream_) (*writer)->take_over_from(*own_stream_);
    own_stream_ = std::move(*writer);
  } else {
    (*writer)->remove_if_unused();
  }
  return opened;
}

Result<> AuditNotary::write_own_stream() {
  auto written = own_stream_->write();
  if (written || !own_stream_->was_removed()) return written;
  if (auto opened = open_own_stream(); !opened) return opened;
  return own_stream_->write();
}

Result<> AuditNotary::sign_own_stream(bool final) {
  auto checkpoint = sign(own_stream_->last(), final, false);
  ensure(checkpoint.has_value(), "the broker's own stream is open, and only goes on");
  return own_stream_->write_checkpoint(*checkpoint);
}

Result<> AuditNotary::write(Record record) {
  if (auto opened = own_stream_ ? Result<>() : open_own_stream(); !opened) return opened;
  own_stream_->add(std::move(record));
  if (auto written = write_own_stream(); !written) return written;
  // The record is in the log either way, and the next checkpoint covers it too.
  std::ignore = sign_own_stream(false);
  return {};
}

}  // namespace postern
