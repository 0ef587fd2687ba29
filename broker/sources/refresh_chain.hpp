// The newest refresh token that descends from the one in the config. Issuers that rotate them
// punish a second use, so it is kept in the state directory, sealed, and one process at a time uses
// it.
#pragma once

#include "broker/sources/source.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

class RefreshChain {
 public:
  // Waits for its turn. It fails, with the token unspent, if a successor could not be saved.
  static Task<Result<RefreshChain>> open(SourceContext& context, std::string token_url,
                                         Secret first);

  const Secret& newest() const { return newest_; }
  // If this fails, the process keeps the token and its turn until it has saved it.
  Result<> advance(Secret successor);

 private:
  RefreshChain(UniqueFd lock, std::filesystem::path path, SourceContext& context, Secret newest)
      : lock_(std::move(lock)),
        path_(std::move(path)),
        context_(&context),
        newest_(std::move(newest)) {}

  UniqueFd lock_;
  std::filesystem::path path_;
  SourceContext* context_;
  Secret newest_;
};

// Where a state directory keeps the chains, each in `NAME.json`.
std::filesystem::path refresh_token_directory(const std::filesystem::path& state_directory);
Result<Secret> read_refresh_token(const std::filesystem::path& path, Sealer& sealer);
// What the file at `path` is to hold.
Result<std::string> seal_refresh_token(const std::filesystem::path& path, const Secret& token,
                                       Sealer& sealer);

}  // namespace postern
