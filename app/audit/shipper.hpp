// Sends the audit files to an OTLP collector, from a cursor that moves only once the collector has
// taken a batch. The proxy has no part in it, so a slow collector slows no traffic.
//
// The processes of one state directory take turns under a lock, and each ships everybody's records.
#pragma once

#include "app/audit/otlp.hpp"
#include "app/audit/reader.hpp"
#include "app/audit/shipping_status.hpp"
#include "app/config/config.hpp"
#include "app/state/state_directory.hpp"
#include "proxy/core/json.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern {

BOOST_DESCRIBE_STRUCT(StreamPosition, (), (file, offset))

// A session's labels are only in the records that set them, which the cursor soon passes.
struct ShippedSession {
  std::map<std::string, std::string> labels;
  WallTime forget_at;
};
BOOST_DESCRIBE_STRUCT(ShippedSession, (), (labels, forget_at))

struct ShippingCursor {
  int version = 1;
  LogPosition streams;
  std::map<std::string, ShippedSession> sessions;
};
BOOST_DESCRIBE_STRUCT(ShippingCursor, (), (version, streams, sessions))

class AuditShipper {
 public:
  enum class Outages { reported, silent };

  // Null if the config names no collector.
  static Result<std::unique_ptr<AuditShipper>> open(const Config& config,
                                                    const StateDirectory& state);
  AuditShipper(const Config& config, StateDirectory state, HttpCall call);

  // Sends all that has been written, and gives the number of records.
  Task<Result<std::uint64_t>> ship();
  // Ships about once a second until `finish`.
  void start(Outages outages);
  // One last, short try. What is left goes out with the next Postern.
  Task<> finish();
  // Takes a reloaded config's `network`, and reads the headers' files again.
  void follow(const Config& config);
  const ShippingStatus& status() const { return status_; }
  // Ships nothing after the batch that is on its way: the successor may have another collector.
  void leave_to_successor() { retired_ = true; }

 private:
  Task<> keep_shipping(Outages outages);
  Task<> header_change();
  Task<Result<std::uint64_t>> ship_under_lock();
  Result<> resume();
  OtlpBatch next_batch();
  enum class Fate {
    taken,
    to_be_split,  // the next batch will be smaller
    skipped,      // it is one record, which the collector will never take
  };
  Task<Result<Fate>> send(const OtlpBatch& batch);
  Task<Result<Fate>> skip_if_to_blame(const OtlpBatch& batch, const HttpReply& refusal);
  Task<Result<HttpReply>> post(const OtlpBatch& batch);
  std::unexpected<Error> wait_after(const HttpReply& refusal);
  std::string describe(const HttpReply& reply) const;
  Result<> save_cursor();

  StateDirectory state_;
  std::filesystem::path directory_;
  std::filesystem::path cursor_path_;
  HttpCall call_;
  std::unique_ptr<HttpClient> client_;
  std::unique_ptr<HttpClient> next_client_;  // once no call is under way
  std::map<std::string, std::filesystem::path> header_files_;
  Signal header_changed_;
  ShippingStatus status_;
  std::string cursor_text_;  // as the file had it when `reader_` stood there
  ShippingCursor cursor_;
  std::optional<AuditReader> reader_;
  WallTime latest_record_;
  static constexpr std::size_t most_batch_records = 512;
  std::size_t batch_records_ = most_batch_records;
  bool narrowing_ = false;  // batches stay small until the cause of a refusal is found
  std::chrono::milliseconds asked_delay_{};
  bool sending_ = false;
  bool retired_ = false;
  Jobs loop_;
};

}  // namespace postern
