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
  // If this fails, the process remembers the token, and saves it at the next `open`.
  Result<> advance(Secret successor);

 private:
  RefreshChain(UniqueFd lock, std::filesystem::path path, Sealer& sealer)
      : lock_(std::move(lock)), path_(std::move(path)), sealer_(&sealer) {}

  Result<> save() const;

  UniqueFd lock_;
  std::filesystem::path path_;
  Sealer* sealer_;
  Secret newest_;
};

}  // namespace postern
