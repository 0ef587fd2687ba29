#pragma once

#include "broker/messages.hpp"
#include "broker/sources/source.hpp"

namespace postern {

// Of the first `jwt` source in these settings, at any depth.
Task<Result<IssuerDocuments>> issuer_documents(SourceSettings settings, SourceContext& context,
                                               Mint& mint);

}  // namespace postern
