#pragma once

#include "broker/sources/source.hpp"
#include "proxy/ipc/broker_messages.hpp"

namespace postern {

// Of the first `jwt` source in these settings, at any depth.
Task<Result<IssuerDocuments>> issuer_documents(SourceSettings settings, SourceContext& context,
                                               Mint& mint);

}  // namespace postern
