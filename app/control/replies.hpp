// What the files of routes share.
#pragma once

#include "app/api/documents.hpp"
#include "app/control/api.hpp"
#include "app/control/request_parts.hpp"

namespace postern {

template <class Document>
OwnReply ok(const Document& document) {
  return json_reply(to_json(document));
}

inline OwnReply bad_request(const Error& error) {
  return problem(400, "bad_request", error.message);
}

// Nothing if the request has no `If-Match`, or one that names the session's present policy.
std::optional<OwnReply> refuse_if_changed(const RequestHead& head,
                                          const SupervisedSession& session);

}  // namespace postern
