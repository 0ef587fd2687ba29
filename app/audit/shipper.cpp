#include "app/audit/shipper.hpp"

#include <sys/file.h>
#include <sys/utsname.h>

#include <algorithm>
#include <ctime>

#include "app/output/output.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t largest_otlp_batch = std::size_t{1} << 20U;
constexpr std::chrono::milliseconds shipping_interval = 1s;
constexpr std::chrono::milliseconds longest_shipping_backoff = 30s;
// A refusal that is not about the records, such as a 401, would lose the whole log if they were
// dropped. They wait for a mended collector.
constexpr std::chrono::milliseconds pause_after_refusal = 10min;
constexpr std::chrono::seconds last_shipping_time{2};
// The broker may log a revocation after its session's end.
constexpr std::chrono::hours labels_after_end{1};
constexpr std::chrono::days labels_after_silence{90};

Result<std::string> otlp_header_value(const SourceSettings& source) {
  if (source.type == "file") return read_file(source.values.at("path"));
  if (source.type != "env") return source.values.at("text");
  const auto& name = source.values.at("name");
  const auto value = environment_value(name);
  if (value.empty()) return fail("the variable {} is not set", name);
  return std::string(value);
}

Result<std::string> as_otlp_header(const std::string& name, const Result<std::string>& value) {
  if (!value) return fail("audit.otlp: the header {}: {}", name, value.error().message);
  const auto text = trim(*value);
  if (printable(text, text.size()) == text) return std::string(text);
  return fail("audit.otlp: the header {} must be one line of printable ASCII", name);
}

std::chrono::milliseconds delay_asked_by_collector(const Fields& fields) {
  const std::string text(fields.find("Retry-After").value_or(""));
  std::chrono::milliseconds delay =
      std::chrono::seconds(parse_integer<std::uint32_t>(text).value_or(0));
  if (std::tm date{}; ::strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) != nullptr) {
    delay = WallTime(std::chrono::seconds(::timegm(&date))) - wall_now();
  }
  return std::clamp(delay, 0ms, pause_after_refusal);
}

std::uint64_t rejected_records(std::string_view body) {
  const auto reply = parse_json(body);
  if (!reply) return 0;
  json::error_code error;
  const auto* count = reply->find_pointer("/partialSuccess/rejectedLogRecords", error);
  if (count == nullptr) return 0;
  const auto text = from_json<std::string>(*count).value_or(write_json(*count));
  return parse_integer<std::uint64_t>(text).value_or(1);
}

bool may_pass(int status) {
  return status == 429 || status == 502 || status == 503 || status == 504;
}

}  // namespace

Result<std::unique_ptr<AuditShipper>> AuditShipper::open(const Config& config,
                                                         const StateDirectory& state) {
  if (!config.otlp) return nullptr;
  auto url = HttpUrl::parse(config.otlp->endpoint);
  if (!url) return pass(url);
  HttpCall call{"POST", std::move(*url)};
  for (const auto& [name, source] : config.otlp->headers) {
    auto value = as_otlp_header(name, otlp_header_value(source));
    if (!value) return pass(value);
    call.fields.add(name, *value);
  }
  call.fields.set("Content-Type", "application/json");
  return std::make_unique<AuditShipper>(config, state, std::move(call));
}

AuditShipper::AuditShipper(const Config& config, StateDirectory state, HttpCall call)
    : state_(std::move(state)),
      directory_(config.audit_directory.value_or(state_.audit())),
      call_(std::move(call)),
      client_(std::make_unique<HttpClient>(config.network, system_root_files())) {
  if (config.otlp) {
    for (const auto& [name, source] : config.otlp->headers) {
      if (source.type == "file") header_files_.emplace(name, source.values.at("path"));
    }
  }
  const auto route = fmt::format("{} {}", directory_.native(), call_.url.to_string());
  cursor_path_ = state_.path() / fmt::format("otlp-{}.json", to_hex(sha256(route)).substr(0, 16));
}

void AuditShipper::start(Outages outages) {
  loop_.spawn(keep_shipping(outages));
}

void AuditShipper::follow(const Config& config) {
  next_client_ = std::make_unique<HttpClient>(config.network, system_root_files());
  for (const auto& [name, file] : header_files_) {
    const auto value = as_otlp_header(name, read_file(file));
    if (!value) {
      warn(fmt::format("{}; it keeps its value", value.error().message));
    } else if (call_.fields.find(name) != *value) {
      call_.fields.set(name, *value);
      header_changed_.notify();
    }
  }
}

Task<> AuditShipper::header_change() {
  co_await header_changed_;
}

Task<> AuditShipper::keep_shipping(Outages outages) {
  auto backoff = 0ms;
  // Loading the CA bundle for the collector must not delay the start.
  co_await sleep_for(shipping_interval / 4);
  while (!retired_) {
    const auto began = Clock::now();
    const auto shipped = co_await ship();
    if (outages == Outages::reported && shipped.has_value() != (backoff == 0ms)) {
      log_line(shipped ? "the audit log is being shipped again"
                       : fmt::format("{}; the records wait in the log", shipped.error().message));
    }
    Clock::duration pause = shipping_interval;
    if (shipped) {
      backoff = 0ms;
      // Looking at a large directory must not keep the supervisor busy.
      if (*shipped == 0)
        pause = std::clamp<Clock::duration>(20 * (Clock::now() - began), pause, 10s);
    } else {
      backoff = std::clamp(2 * backoff, shipping_interval, longest_shipping_backoff);
      const auto jitter = backoff * static_cast<unsigned char>(random_bytes(1).front()) / 512;
      pause = std::max(backoff - jitter, asked_delay_);
    }
    co_await race(sleep_for(pause), header_change());
  }
}

Task<> AuditShipper::finish() {
  const auto deadline = Clock::now() + last_shipping_time;
  // A batch that is cut off on its way would be sent twice.
  while (sending_ && Clock::now() < deadline) co_await sleep_for(2ms);
  loop_.cancel();
  if (retired_) co_return;
  if (sending_) reader_.reset();
  std::optional<Result<std::uint64_t>> shipped;
  if (asked_delay_ == 0ms) shipped = co_await unless(ship(), sleep_until(deadline));
  if (shipped && *shipped) co_return;
  warn(
      fmt::format("some audit records have not been shipped ({}); the next Postern, or `postern "
                  "audit ship`, sends them",
                  shipped ? shipped->error().message : "the collector is busy or refuses them"));
}

Task<Result<std::uint64_t>> AuditShipper::ship() {
  if (next_client_) client_ = std::move(next_client_);
  if (!status_.behind_since) status_.behind_since = wall_now();
  const auto name = cursor_path_.stem().native();
  auto lock = state_.lock(name, 0ms);
  while (lock && !*lock) {
    co_await sleep_for(20ms);
    lock = state_.lock(name, 0ms);
  }
  if (!lock) {
    ++status_.failures;
    co_return pass(lock);
  }
  asked_delay_ = 0ms;
  sending_ = true;
  auto shipped = co_await ship_under_lock();
  sending_ = false;
  // A child between fork and exec would otherwise keep the lock.
  ::flock(lock->get(), LOCK_UN);
  if (shipped) {
    status_.behind_since.reset();
    co_return shipped;
  }
  ++status_.failures;
  reader_.reset();
  co_return fail("cannot ship the audit log: {}", shipped.error().message);
}

Task<Result<std::uint64_t>> AuditShipper::ship_under_lock() {
  if (auto resumed = resume(); !resumed) co_return pass(resumed);
  std::uint64_t count = 0;
  narrowing_ = false;
  for (auto batch = next_batch(); batch.records() > 0 && !retired_; batch = next_batch()) {
    auto fate = co_await send(batch);
    if (!fate) co_return pass(fate);
    if (*fate == Fate::taken) count += batch.records();
    if (*fate == Fate::to_be_split) reader_.reset();
    if (auto moved = reader_ ? save_cursor() : resume(); !moved) co_return pass(moved);
  }
  co_return count;
}

Result<> AuditShipper::resume() {
  std::error_code error;
  auto text = std::filesystem::exists(cursor_path_, error) ? read_file(cursor_path_) : "";
  if (!text) return pass(text);
  if (reader_ && *text == cursor_text_) return reader_->refresh();
  cursor_ = {};
  if (!text->empty()) {
    auto cursor = from_json<ShippingCursor>(parse_json(*text).value_or(nullptr));
    if (!cursor || cursor->version != 1) {
      return fail("{} is not a cursor of version 1; remove it to send the whole log again",
                  cursor_path_.native());
    }
    cursor_ = std::move(*cursor);
  }
  auto reader = AuditReader::open({directory_}, cursor_.streams);
  if (!reader) return pass(reader);
  reader_.emplace(std::move(*reader));
  cursor_text_ = std::move(*text);
  return {};
}

OtlpBatch AuditShipper::next_batch() {
  static const std::map<std::string, std::string> no_labels;
  OtlpBatch batch;
  while (batch.records() < batch_records_ && batch.bytes() < largest_otlp_batch) {
    const RecordView* record = reader_->next();
    if (record == nullptr) break;
    latest_record_ = record->time();
    if (batch.records() == 0) status_.behind_since = latest_record_;
    const auto id = record->text("session_id");
    if (record->has("labels") &&
        (record->json("labels") != "{}" || cursor_.sessions.contains(id))) {
      cursor_.sessions[id].labels = record->object("labels");
    }
    const auto session = cursor_.sessions.find(id);
    const bool has_labels = session != cursor_.sessions.end();
    batch.add(*record, has_labels ? session->second.labels : no_labels);
    if (!has_labels || record->event() == "credential") continue;
    const bool ended = record->event() == "session" && record->text("state") == "ended";
    session->second.forget_at = record->time() + (ended ? labels_after_end : labels_after_silence);
  }
  for (const Error& problem : reader_->take_problems()) warn(problem.message);
  return batch;
}

Task<Result<HttpReply>> AuditShipper::post(const OtlpBatch& batch) {
  utsname system{};
  ::uname(&system);
  HttpCall call = call_;
  call.body = batch.request(system.nodename);
  return client_->send(std::move(call));
}

Task<Result<AuditShipper::Fate>> AuditShipper::send(const OtlpBatch& batch) {
  auto reply = co_await post(batch);
  if (!reply) co_return pass(reply);
  const int status = reply->head.status;
  if (status / 100 == 2) {
    const auto rejected = std::min<std::uint64_t>(rejected_records(reply->body), batch.records());
    status_.rejected += rejected;
    status_.shipped += batch.records() - rejected;
    if (rejected > 0) {
      warn("the OTLP collector rejected some records, which stay in the audit log: " +
           describe(*reply));
    }
    if (!narrowing_) batch_records_ = std::min(2 * batch_records_, most_batch_records);
    co_return Fate::taken;
  }
  if (status != 400 && status != 413) co_return wait_after(*reply);
  narrowing_ = batch.records() > 1;
  if (!narrowing_) co_return co_await skip_if_to_blame(batch, *reply);
  batch_records_ = batch.records() / 2;
  co_return Fate::to_be_split;
}

// A collector that says the same to a request with no records refuses everything.
Task<Result<AuditShipper::Fate>> AuditShipper::skip_if_to_blame(const OtlpBatch& batch,
                                                                const HttpReply& refusal) {
  const OtlpBatch nothing;
  auto reply = co_await post(nothing);
  if (!reply) co_return pass(reply);
  const int status = reply->head.status;
  if (status == refusal.head.status || may_pass(status)) co_return wait_after(*reply);
  warn(fmt::format("record {} is not shipped, and stays in the audit log: {}",
                   printable(batch.last_uid()), describe(refusal)));
  ++status_.rejected;
  co_return Fate::skipped;
}

std::unexpected<Error> AuditShipper::wait_after(const HttpReply& refusal) {
  asked_delay_ = may_pass(refusal.head.status) ? delay_asked_by_collector(refusal.head.fields)
                                               : pause_after_refusal;
  return fail("{}", describe(refusal));
}

// With the collector's own words, less any header's value that they repeat.
std::string AuditShipper::describe(const HttpReply& reply) const {
  constexpr std::size_t shortest_secret = 8;
  const auto status = parse_json(reply.body).value_or(nullptr);
  std::string words = from_json<std::string>(json_member(status, "message")).value_or(reply.body);
  for (const auto& field : call_.fields) {
    const std::string_view value = field.value;
    const auto secret = value.substr(value.rfind(' ') + 1);
    if (secret.size() < shortest_secret || field.name == "Content-Type") continue;
    words = replace_all(words, secret, "***");
  }
  return fmt::format("{} answered {}{}{}", call_.url.authority(), reply.head.status,
                     words.empty() ? "" : ": ", printable(trim(words), 300));
}

Result<> AuditShipper::save_cursor() {
  cursor_.streams = reader_->position();
  std::erase_if(cursor_.sessions,
                [this](const auto& entry) { return entry.second.forget_at < latest_record_; });
  cursor_text_ = write_json(to_json(cursor_));
  return replace_file(cursor_path_, cursor_text_);
}

}  // namespace postern
