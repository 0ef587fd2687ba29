// The broker's part in the audit log: it holds the key, signs checkpoints, keeps the ledger, and
// sees to retention.
#pragma once

#include <filesystem>
#include <memory>

#include "proxy/audit/settings.hpp"
#include "proxy/audit/writer.hpp"
#include "proxy/ipc/notary_messages.hpp"

namespace postern {

class AuditNotary {
 public:
  AuditNotary();
  // Seals the broker's own stream.
  ~AuditNotary();

  void serve(Channel& proxy);
  // Only the first call counts. The key is not touched until a stream is opened.
  void configure(const std::filesystem::path& directory,
                 const std::filesystem::path& state_directory, const AuditSettings& settings);
  // Waits for the proxy to seal its streams, and notes how far those got that it did not seal.
  Task<> finish(Channel& proxy);

  // Writes to the broker's own stream, which is made on first use, and signs it at once. A record
  // that can't be written now goes out with the next.
  Result<> write(Record record);

 private:
  struct Stream {
    bool of_proxy;
    ChainPoint last_signed;
    Clock::time_point signed_at;
    Clock::time_point noted_at;
    bool final = false;
    bool sealed = false;
  };
  class Office;

  Task<Result<Done>> answer(OpenAuditStream message);
  Task<Result<Checkpoint>> answer(SignCheckpoint message);
  Task<Result<Done>> answer(SealAuditStream message);
  template <class Message>
  void answer_on(Channel& proxy);

  Result<> open(const std::string& stream, const std::string& file, bool of_proxy);
  Result<Stream*> find_unsealed(const ChainPoint& point, bool of_proxy);
  Result<Checkpoint> sign(const ChainPoint& point, bool final, bool of_proxy);
  Result<> seal(const ChainPoint& point, bool of_proxy);
  Task<> proxy_streams_sealed();
  Result<> open_own_stream();
  Result<> write_own_stream();
  Result<> sign_own_stream(bool final);

  std::filesystem::path directory_;
  std::filesystem::path key_directory_;
  AuditSettings settings_;
  std::unique_ptr<Office> office_;
  std::map<std::string, Stream> streams_;
  std::unique_ptr<AuditWriter> own_stream_;
  Signal changed_;
};

}  // namespace postern
